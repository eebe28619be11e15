"""Edefs that a user implements in C++."""

import pickle

import numpy as np
import pytest

import ksc
from ksc.backends import cache
from ksc.backends.cpp.foreign import cpp_name
from ksc.backends.toolchain import building
from ksc.backends.toolchain.compiler import Toolchain
from ksc.lang.names import BaseFunId, Derivation, DerivedFun
from ksc.lang.types import FLOAT, INTEGER, UNIT, Tensor, Tuple

SOURCE = """
(edef my-split (Tuple (Vec (Tuple String Float)) (Tensor 2 (Vec Integer)))
  (Tuple (Tensor 2 Float) (Vec (Tuple String (Vec Integer)))))
(def f (Tuple (Vec (Tuple String Float)) (Tensor 2 (Vec Integer)))
  ((a : Tensor 2 Float) (b : Vec (Tuple String (Vec Integer))))
  (my-split a b))
"""
CPP = """
namespace ks {
auto my$u2d$split$aT2fT1$dsT1i$b(allocator* alloc, tensor<2, Float> a,
                                 vec<Tuple<String, vec<Integer>>> b) {
    KS_ASSERT(b.size() > 0);
    vec<Tuple<String, Float>> first(alloc, b.size());
    tensor<2, vec<Integer>> second(alloc, make_Tuple(Integer(1), b.size()));
    for (Integer i = 0; i < b.size(); ++i) {
        first[i] = make_Tuple(get<0>(b[i]) + "!", a[i][1]);
        second[0][i] = get<1>(b[i]);
    }
    return make_Tuple(first, second);
}
}
"""
HALF = "(edef half Float Float)\n(def f Float (x : Float) (half x))"


@pytest.mark.parametrize(
    ("derivations", "name", "argument", "expected"),
    [
        ("rev", "mul", Tuple((Tensor(2, FLOAT), Tensor(1, FLOAT))), "rev$mul$aT2fT1f"),
        ("shape rev", "aten::t", Tuple((Tuple((FLOAT, INTEGER)),)), "shape$rev$aten$8$8t$a$dfi$b"),
        ("", "main", UNIT, "main"),
        ("", "int", UNIT, "int$"),
        ("", "x'\\", FLOAT, "x$u27$$u5c$$af"),
    ],
)
def test_cpp_names(derivations, name, argument, expected):
    steps = tuple(map(Derivation, derivations.split()))
    assert cpp_name(DerivedFun(steps, BaseFunId(name, argument))) == expected


def test_nested_values_cross_both_ways_and_exceptions_are_errors(tmp_path):
    (tmp_path / "my code.h").write_text(CPP)
    f = ksc.loads(SOURCE, cpp=[tmp_path / "my code.h"]).f
    first, [second] = f(np.arange(4.0).reshape(2, 2), [("a", [1, 2]), ("é", [])])
    assert first == [("a!", 1.0), ("é!", 3.0)]
    assert [row.tolist() for row in second] == [[1, 2], []]
    with pytest.raises(ksc.ExecutionError, match="<string>:6:.*assertion failed"):
        f([[1, 2]], [])
    with pytest.raises(ksc.ExecutionError, match="index 1 is out of range for size 1"):
        f([[1]], [("a", [])])


def test_a_change_to_an_included_header_is_seen(tmp_path):
    code = "namespace ks { Float half$af(allocator*, Float x) { return x / DIVISOR; } }"
    (tmp_path / "half.h").write_text(f'#include "divisor.h"\n{code}')
    for divisor in 2, 4:
        (tmp_path / "divisor.h").write_text(f"#define DIVISOR {divisor}")
        assert ksc.loads(HALF, cpp=[tmp_path / "half.h"]).f(8.0) == 8 / divisor


@pytest.mark.parametrize("when", ["between two first calls", "just before g++ reads it"])
def test_code_from_an_edited_header_is_not_kept_for_the_old_one(tmp_path, monkeypatch, when):
    code = "namespace ks { Float half$af(allocator*, Float x) { return x / DIVISOR; } }"
    (tmp_path / "half.h").write_text(f'#include "a #1 $ divisor.h"\n{code}')
    divisor, run = tmp_path / "a #1 $ divisor.h", Toolchain.run

    def load():
        return ksc.loads(HALF, cpp=[tmp_path / "half.h"]).f

    def run_with_an_edit(toolchain, arguments, folder):
        if "kernel.cpp" not in arguments:
            return run(toolchain, arguments, folder)
        divisor.write_text("#define DIVISOR 4")
        run(toolchain, arguments, folder)
        return str(divisor.write_text("#define DIVISOR 2"))

    divisor.write_text("#define DIVISOR 2")
    f = load()
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_private_names", {})  # what this process alone would find
        if when == "between two first calls":
            f._program.user_code(Toolchain.find())  # as a first call of any function does
            divisor.write_text("#define DIVISOR 4")
        else:
            patch.setattr(Toolchain, "run", run_with_an_edit)
        assert f(8.0) == 2.0
    if when == "between two first calls":
        divisor.write_text("#define DIVISOR 2")
    assert load()(8.0) == 4.0
    monkeypatch.setattr(building, "build", None)
    assert load()(8.0) == 4.0  # from the cache


def test_a_pickle_carries_its_cpp(tmp_path):
    (tmp_path / "h.h").write_text("namespace ks { Float half$af(allocator*, Float) { return 7; } }")
    stored = pickle.dumps(ksc.loads(HALF, cpp=[tmp_path / "h.h"]).f)
    (tmp_path / "h.h").unlink()
    assert pickle.loads(stored)(1.0) == 7.0


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("// half$af", r"(?s)<string>:2:26: .*no implementation.*<string>:1:7.*Float half\$af\("),
        ("namespace ks { Float half$af(allocator*, Float) { return y; } }", "half.h:1:.*'y'"),
        ("double half$af(double x) { return x; }", r"namespace ks(.|\n)*Float half\$af\("),
        ('#include "absent.h"', "half.h:1:.*absent.h"),
    ],
)
def test_faulty_cpp_is_a_compile_error(tmp_path, code, message):
    (tmp_path / "half.h").write_text(code)
    with pytest.raises(ksc.CompileError, match=message):
        ksc.loads(HALF, cpp=[tmp_path / "half.h"]).f(1.0)


def test_a_users_edef_is_not_taken_for_the_preludes_of_the_same_name():
    text = """
      (edef mul Float (Tuple Float Float Float) (simd "{0} * {1} - {2}"))
      (edef add Float (Tuple Float Float Float) (cpp "{0} * {1} + 2 * {2}"))
      (def f Float (v : Vec Float)
        (sumbuild (size v) (lam (i : Integer)
          (let (x (index i v)) (add (mul x x 1.0) (add x x (mul 2.0 x x)))))))"""
    v = np.linspace(0, 1, 21)
    assert ksc.loads(text).f(v) == pytest.approx(np.sum(2 * v**2 - 1 + 2 * v))


def test_the_cpp_names_the_libraries_that_it_needs(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "half.cpp").write_text("double halved(double x) { return x / 2; }")
    Toolchain.find().run(["-fPIC", "-shared", "half.cpp", "-olib/libhalving.so"], tmp_path)
    header = tmp_path / "half.h"
    text = """#pragma comment(lib, "{}")
double halved(double);
namespace ks {{ Float half$af(allocator*, Float x) {{ return halved(x); }} }}"""
    for missing in "halving", "lib/other.so":
        header.write_text(text.format(missing))
        with pytest.raises(ksc.CompileError, match=f"names the library '{missing}'"):
            ksc.loads(HALF, cpp=[header]).f(3.0)
    header.write_text(text.format("lib/libhalving.so"))
    assert pickle.loads(pickle.dumps(ksc.loads(HALF, cpp=[header]).f))(3.0) == 1.5

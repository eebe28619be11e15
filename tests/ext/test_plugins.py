"""Plugins: what they add, how they are found, and how their faults are reported."""

import math
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from scipy.special import lambertw, wrightomega

import ksc
from ksc import ext
from ksc.backends import cache
from ksc.backends.toolchain.compiler import Toolchain
from ksc.cli import main
from ksc.driver import plugins
from ksc.lang import registry

EXAMPLE = Path(__file__).parents[2] / "examples/lambert"
HEADING = """\
from pathlib import Path
from ksc.ext import *
HERE = Path(__file__).parent
plugin = Plugin()
"""
DECLARE = 'plugin.add_declarations(HERE / "lib.ks")\n'
SQUARE = "(def f Float (x : Float) (mul x x))"


def forget_plugins():
    """As if the process were new."""
    for plugin in plugins.installed():
        registry.withdraw(plugin.name)
        sys.modules.pop(plugin.target.partition(":")[0], None)
    for remembered in plugins.installed, plugins.fingerprint, plugins._load:
        remembered.cache_clear()


@pytest.fixture
def use(monkeypatch):
    """Puts a folder of installed packages on the path."""

    def use(site):
        forget_plugins()
        monkeypatch.syspath_prepend(site)

    yield use
    forget_plugins()


@pytest.fixture
def install(tmp_path, use):
    def install(name, code, *, target=None, **files):
        package, info = tmp_path / f"ksc_{name}", tmp_path / f"ksc_{name}-1.0.dist-info"
        for folder in package, info:
            folder.mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Name: ksc-{name}\nVersion: 1.0\n")
        entry = f"{name} = {target or f'ksc_{name}:plugin'}"
        (info / "entry_points.txt").write_text(f"[ksc.plugins]\n{entry}\n")
        (package / "__init__.py").write_text(HEADING + textwrap.dedent(code))
        for suffix, text in files.items():
            (package / f"lib.{suffix}").write_text(text)
        use(tmp_path)
        return package

    return install


def interpreted(text, **options):
    return ksc.loads(text, backend="interpreter", **options)


def output(capfd, path, text, *words, status=0):
    path.write_text(text)
    assert main([words[0], str(path), *words[1:]]) == status
    return capfd.readouterr()[status]


def test_a_plugin_keeps_a_name_that_the_prelude_has_since_gained(install):
    ks = """(def logaddexp Float ((x : Float) (y : Float)) (mul x y))
            (def [rev logaddexp] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
              (tuple (mul 5.0 d) d))
            (forall (T) (def log Integer (v : Vec T) 7))"""
    generate = """plugin.add_primitive(
        "reshape", lambda _: "(def reshape Integer ((n : Integer) (v : Vec Float)) 8)")"""
    install("older", DECLARE + generate, ks=ks)
    m = interpreted("""(def f Float (x : Float) (logaddexp x 3.0))
                       (def g (Tuple Integer Integer) (v : Vec Float)
                         (tuple (log v) (reshape 1 v)))""")
    assert (*ksc.value_and_grad(m.f)(2.0), *m.g([1.0])) == (6.0, 5.0, 7, 8)


# The example

MODEL = """
(def softened Float (x : Float) (lambert_w (exp x)))
(def total Float (v : Vec Float) (sum (map (lam (x : Float) (softened x)) v)))
(def both (Tuple (Vec Float) (Vec Float)) (v : Vec Float)
  (tuple (map (lam (x : Float) (lambert_w x)) v) (map (lam (x : Float) (wright_omega x)) v)))
"""


@pytest.fixture(scope="module")
def example_site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    command = [sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", site]
    subprocess.run([*command, EXAMPLE], check=True)
    return site


@pytest.fixture
def example(example_site, use):
    use(example_site)


def test_the_example_computes_its_functions_in_both_backends(example):
    x = np.array([-1e3, -30, -1, -0.36, -0.3, -0.1, 0, 1e-300, 0.5, 1, 1.5, 700, 1e300, np.inf])
    for backend in "cpp", "interpreter":
        w, omega = ksc.loads(MODEL, backend=backend).both(x)
        np.testing.assert_allclose(w, np.where(x > -0.37, lambertw(x).real, np.nan), rtol=1e-12)
        np.testing.assert_allclose(omega, wrightomega(x), rtol=1e-12)


def test_the_examples_pass_keeps_a_gradient_finite(example):
    x = np.array([-2.0, 1.0, 1000.0])
    value, gradient = ksc.value_and_grad(ksc.loads(MODEL, passes="omega,default").total)(x)
    assert value == pytest.approx(wrightomega(x).sum())
    assert gradient == pytest.approx(wrightomega(x) / (1 + wrightomega(x)))
    assert interpreted(MODEL).total(x) == math.inf


def test_the_examples_rules_hold_at_second_order(example):
    w = lambertw(2.0).real
    f = interpreted("(def f Float (x : Float) (lambert_w x))").f
    assert ksc.jvp(f, (2.0,), (1.0,))[1] == pytest.approx(w / (2 * (1 + w)))
    assert ksc.hessian(f)(2.0) == pytest.approx(-(w**2) * (w + 2) / (4 * (1 + w) ** 3))


def test_a_plugins_pass_is_a_directive_too_and_knows_functions_not_names(example):
    m = interpreted(
        """(def lambert_w Float (x : Float) 1.0) (def own Float (x : Float) (lambert_w (exp x)))
           (def theirs Float (x : Float) ($with "omega" ($prelude (lambert_w (exp x)))))
           (def wright_omega Float (x : Float) 2.0)""",
        passes="inline",
    )
    assert m.own(1000.0) == 1.0
    assert m.theirs(1000.0) == pytest.approx(wrightomega(1000.0))


def test_one_plugin_says_how_anothers_backend_emits_it(example, install, tmp_path, capfd):
    install("gauss", DECLARE, ks='(edef gauss Float Float (dot "the \\"bell\\""))')
    text = "(def f Float (x : Float) (gauss (lambert_w x)))"
    drawn = output(capfd, tmp_path / "m.ks", text, "build", "--emit", "dot")
    assert drawn.startswith("digraph {\n") and drawn.count("{") == drawn.count("}")
    assert '[label="W"]' in drawn and r'[label="the \"bell\""]' in drawn
    assert drawn.count(" -> ") == 2


def test_the_list_of_passes_has_a_plugins(example, capfd):
    assert main(["passes"]) == 0
    assert "without the overflow of exp x (plugin lambert)" in capfd.readouterr().out


def test_only_code_that_needs_a_header_includes_it(example, tmp_path, capfd):
    def cpp(name):
        return output(capfd, tmp_path / "m.ks", MODEL + SQUARE, "build", name, "--emit", "cpp")

    assert "namespace lambert" in cpp("softened") and "namespace lambert" not in cpp("f")


def test_a_warm_load_imports_no_plugin_and_no_metadata(example_site):
    script = f"""
import sys, ksc
ksc.loads({MODEL + "; new to the cache"!r})
lazy = "ksc_lambert", "importlib.metadata", "ksc.driver.compiler"
print([name in sys.modules for name in lazy])
"""
    environment = os.environ | {"PYTHONPATH": str(example_site), "CXX": "no-compiler-is-needed"}
    command = [sys.executable, "-c", script]
    cold, warm = [subprocess.check_output(command, env=environment, text=True) for _ in range(2)]
    assert cold.startswith("[True,") and warm == "[False, False, False]\n"


# Primitives, headers and libraries


def test_a_primitive_generates_its_edefs_and_rules(install):
    code = '''
    def declare(types):
        """One or more Floats."""
        if set(types) != {"Float"}:
            return None
        floats, copies = " ".join(types), " ".join(["d"] * len(types))
        return f"""(edef total Float (Tuple {floats}) (python "ksc_many:total"))
            (def [rev total] (Tuple {floats}) ((x : Tuple {floats}) (d : Float))
              (tuple {copies}))"""

    def total(*terms):
        return sum(terms)

    plugin.add_primitive("total", declare)
    '''
    install("many", code)
    m = interpreted("(def f Float (x : Float) (mul (total x 1.0) (total x x x)))")
    assert ksc.value_and_grad(m.f)(2.0) == (18.0, 15.0)
    with pytest.raises(ksc.CompileError, match=r"(?s)<string>:1:.*total.*one or more Floats"):
        ksc.loads("(def f Float () (total 1 2))")


def test_an_edef_keeps_its_type_when_its_operands_turn_out_rectangular(install):
    ks = """(edef rows Integer (Vec (Vec Float)) (python "builtins:len"))
            (edef pairs Integer (Vec (Tuple Float Float)) (python "ksc_rows:pairs"))"""
    install("rows", DECLARE + "pairs = lambda firsts, seconds: len(firsts)", ks=ks)
    text = """(def f Integer ((a : Vec (Vec Float)) (b : Vec (Tuple Float Float)))
                (add (rows a) (pairs b)))"""
    assert interpreted(text, passes="inline").f(np.ones((3, 2)), [(1.0, 2.0)]) == 4


OVERRIDES = """
(edef gt Bool (Tuple Integer Integer) (python "operator:lt"))
(edef $at Float (Tuple Integer (Vec Float)) (python "builtins:min"))
(def size Integer (v : Vec Float) -1)
(forall (T) (def shape Integer (v : Tensor 2 T) -2))
(def own_size Integer (v : Vec Float) (size v))
"""


def test_a_plugins_overload_is_never_taken_for_the_preludes(install, tmp_path, capfd):
    install("overrides", DECLARE, ks=OVERRIDES)
    text = """
      (def theirs (Tuple Bool Integer Integer Integer) (v : Vec Float)
        (tuple (gt 2 1) (size v) (own_size v) (shape (constVec (tuple 1 1) 0))))
      (def ours Float (v : Vec Float) (sum (map (lam (x : Float) (mul x x)) v)))
      (def no_rule Float (v : Vec Float) ($at 0 v))"""
    stored = output(capfd, tmp_path / "m.ks", text, "build", "theirs", "ours", "--emit", "kso")
    for module in interpreted(text, passes="inline"), interpreted(stored):
        assert module.theirs([1.0]) == (False, -1, -1, -2)
        value, gradient = ksc.value_and_grad(module.ours)([1.0, 3.0])
        assert (value, list(gradient)) == (10, [2, 6])
    with pytest.raises(ksc.CompileError, match="cannot differentiate"):
        ksc.grad(interpreted(text).no_rule)([1.0])


def test_a_header_may_use_a_library_and_return_tensors(install):
    package = install(
        "linked",
        DECLARE + 'plugin.add_header(HERE / "lib.h", ["m", HERE / "libanswer.so"])',
        ks='(edef answers (Vec Integer) Integer (header "lib.h"))',
        h="""extern "C" int answer();
             namespace ks { vec<Integer> answers$ai(allocator* alloc, Integer n) {
                 vec<Integer> v(alloc, n);
                 for (Integer i = 0; i < n; ++i) v[i] = answer() + i;
                 return v;
             } }""",
        c="int answer(void) { return 42; }",
    )
    Toolchain.find().run(["-xc", "-shared", "-fPIC", "lib.c", "-olibanswer.so"], package)
    f = ksc.loads("(def f (Vec Integer) (n : Integer) (answers n))").f
    assert f(3).tolist() == [42, 43, 44]


def test_a_change_to_a_plugin_is_seen_through_a_warm_cache(install):
    code = DECLARE + 'plugin.add_header(HERE / "lib.h")'
    ks = '(edef constant Float Float (cpp "CONSTANT") (header "lib.h"))'
    for value in 1.0, 25.0:
        install("changing", code, ks=ks, h=f"#define CONSTANT {value}")
        assert ksc.loads("(def f Float (x : Float) (constant x))").f(0.0) == value


def test_a_change_to_files_outside_a_plugins_package_is_seen(install, tmp_path):
    ks, header = tmp_path / "far.ks", tmp_path / "far.h"
    ks.write_text('(edef far Float Float (cpp "FAR + 1") (header "far.h"))')
    header.write_text("#define FAR 10")
    code = 'plugin.add_declarations(HERE / "../far.ks")\nplugin.add_header(HERE / "../far.h")'
    install("distant", code)

    def value():
        forget_plugins()
        return ksc.loads("(def f Float (x : Float) (far x))").f(0.0)

    assert value() == 11
    header.write_text("#define FAR 20")
    assert value() == 21
    ks.write_text(ks.read_text().replace("+ 1", "+ 2"))
    assert value() == 22


def test_nothing_is_shared_once_a_file_has_changed_since_its_key(install):
    package = install("edited", DECLARE, ks="(def one Float () 1.0)")
    plugins.fingerprint()
    assert cache.write("before", b"").name == "before"
    (package / "lib.ks").write_text("(def one Float () 2.0)")
    assert cache.write("after", b"mine").name != "after"
    assert cache.read("after") == b"mine"


def test_removing_a_plugin_is_seen_through_a_warm_cache(install, tmp_path):
    text = "(def f Float () (one))"
    install("brief", DECLARE, ks="(def one Float () 1.0)")
    assert interpreted(text).f() == 1.0
    forget_plugins()
    (tmp_path / "ksc_brief-1.0.dist-info/entry_points.txt").unlink()
    with pytest.raises(ksc.CompileError, match="unknown function `one`"):
        interpreted(text)


def test_a_header_that_does_not_compile_is_reported_by_name(install):
    ks = '(edef g Float Float (cpp "{0}") (header "lib.h"))'
    install("typo", DECLARE + 'plugin.add_header(HERE / "lib.h")', ks=ks, h="#error mend me")
    with pytest.raises(ksc.CompileError, match=r"`lib.h` of the plugin `typo`\n.*mend me"):
        ksc.loads("(def f Float (x : Float) (g x))").f(1.0)


def test_a_header_that_nobody_offers_is_an_error():
    with pytest.raises(ksc.CompileError, match=r"<string>:1:.*no header `absent.h`"):
        ksc.loads('(edef g Float Float (cpp "{0}") (header "absent.h"))').g(1.0)


# Backends

EVALUATOR = """
from pkgutil import resolve_name

def run(block, args, outer):
    known = outer | dict(zip(block.parameters, args))
    def read(values):
        return [known.get(value, value.constant) for value in values]
    for step in block.steps:
        operands = read(step.operands)
        if step.primitive == "if":
            results = run(step.blocks[not operands[0]], [], known)
        elif step.primitive == "$loop":
            results = [read(start)[0] for _, start in step.slots]
            for index in range(operands[0]):
                results = run(step.blocks[0], [index, *results], known)
        elif step.callee:
            results = run(step.callee, operands, {})
        elif step.primitive == "$size":
            results = [operands[1].shape[operands[0]]]
        elif step.primitive == "$at":
            results = [operands[1][operands[0]]]
        else:
            results = [resolve_name(step.code("python"))(*operands)]
        known.update(zip(step.results, results))
    return read(block.results)

def build(function, dtype):
    for step in function.walk():
        if any(kind != "carry" for kind, _ in step.slots):
            return Refusal("its only loop is a fold", step)
    return lambda *args: run(function, args, {})

def write(functions):
    return " ".join(step.code("words") for function in functions for step in function.steps)

plugin.add_backend("tiny", build)
plugin.add_output("words", write)
plugin.add_backend("mute", lambda function, dtype: lambda *args: [])
plugin.add_backend("wide", lambda function, dtype: lambda *args: [[1.0]])
"""


def test_a_backend_runs_calls_branches_loops_and_derivatives(install):
    install("tiny", EVALUATOR)
    text = """(def fact Integer (n : Integer) (if (lt n 2) 1 (mul n (fact (sub n 1)))))
      (def horner Float ((x : Float) (c : Vec Float))
        (fold (lam (s : Tuple Float Float) (add (mul x (get$1$2 s)) (get$2$2 s))) 0.0 c))
      (def total Float (c : Vec Float) (sum c))"""
    m = ksc.loads(text + SQUARE, backend="tiny")
    assert (m.fact(5), m.horner(10.0, [1.0, 2.0, 3.0]), ksc.grad(m.f)(3.0)) == (120, 123.0, 6.0)
    assert type(m.fact(5)) is int
    with pytest.raises(ksc.CompileError, match=r"^<string>:4:\d+: the tiny .*only loop is a fold"):
        m.total([1.0])
    for name, fault in ("mute", "0 results, not 1"), ("wide", "1 axes for a Float"):
        with pytest.raises(ksc.ExecutionError, match=f"`{name}` of the plugin `tiny`.*{fault}"):
            ksc.loads(SQUARE, backend=name).f(1.0)
    with pytest.raises(ksc.ArgumentError, match="'cpp', 'interpreter', 'tiny'"):
        ksc.loads(SQUARE, backend="huge")


def test_a_backend_needs_only_elementary_primitives(install, tmp_path, capfd):
    lister = """
def write(functions):
    return " ".join(step.primitive for function in functions for step in function.walk())
plugin.add_output("primitives", write)
"""
    install("tiny", EVALUATOR + lister)
    scalar = "(def f Float (x : Float) (add (tanh x) (erf x)))"
    slope = 1 / math.cosh(0.5) ** 2 + 2 / math.sqrt(math.pi) * math.exp(-0.25)
    assert ksc.grad(ksc.loads(scalar, backend="tiny").f)(0.5) == pytest.approx(slope)
    text = """(def g (Tuple Float Float) (v : Vec Float)
      (tuple ([rev f] (index 0 v) 1.0) (digamma (logsumexp v))))"""
    words = "build", "g", "--emit", "primitives"
    used = set(output(capfd, tmp_path / "m.ks", scalar + text, *words).split())
    assert {"tanh", "exp"} <= used
    assert not used & {"$gap", "$tanh_slope", "$gaussian", "polygamma"}


def test_a_backend_that_lacks_something_names_the_pass_to_run_first(install, tmp_path, capfd):
    install("tiny", EVALUATOR)
    text = """(edef said Float Float (words "hello")) (edef unsaid Float Float)
      (assoc spoken unsaid said)
      (def g Float (x : Float) (unsaid x))
      (def f Float (x : Float) (g x))
      (def h Float (x : Float) (sin x))"""

    def words(name, passes, status):
        options = name, "--emit", "words", "--passes", passes
        return output(capfd, tmp_path / "m.ks", text, "build", *options, status=status)

    assert "Run the pass inline first" in words("f", "skip", 1)
    assert "m.ks:3:" in (said := words("f", "inline", 1))
    assert "Run the pass replace:spoken first" in said
    assert words("f", "replace:spoken,default", 0) == "hello"
    assert '(assoc words [sin Float] "...")' in words("h", "default", 1)


# Passes

PASSES = """
def no_loops(function):
    loops = [step for step in function.walk() if step.primitive == "$loop"]
    return Refusal("it has a loop; write it out", loops[0]) if loops else []

def sines(expression, values):
    def run(function):
        found = [step for step in function.walk() if step.primitive == "sin"]
        return [Replacement(step, expression, values(step)) for step in found]
    return run

plugin.add_pass("straight", no_loops)
plugin.add_pass("cosine", sines("(cos x)", lambda step: {"x": step.operands[0]}))
plugin.add_pass("seven", sines("(sumbuild 7 (lam (i : Integer) 1.0))", lambda step: {}))
plugin.add_pass("mistyped", sines("1", lambda step: {}))
plugin.add_pass("circular", sines("(cos y)", lambda step: {"y": step.results[0]}))
plugin.add_pass("crashing", lambda function: 1 / 0)
plugin.add_pass("confused", lambda function: ["sin"])
"""
WAVES = """(def one Float (x : Float) (sin x))
(def many Float (v : Vec Float) (sum (map (lam (x : Float) (sin x)) v)))
(def asked Float (v : Vec Float) ($with "straight" (many v)))"""


def test_a_pass_gives_a_result_or_a_reason(install):
    install("waves", PASSES)
    m = interpreted(WAVES, passes="(straight,seven)|cosine,default")
    assert (m.one(0.0), m.many([0.0, 0.0])) == (7.0, 2.0)
    refusal = r"^<string>:2:\d+: cannot run the pass `straight`: it has a loop; write it out"
    with pytest.raises(ksc.CompileError, match=refusal):
        interpreted(WAVES, passes="straight").many([0.0])
    with pytest.raises(ksc.CompileError, match=refusal):
        ksc.loads(WAVES).asked([0.0])


def test_a_plugins_pass_keeps_a_name_that_a_loop_pass_took_later(install):
    install("waves", PASSES.replace('"cosine"', '"interchange"'))
    assert interpreted(WAVES, passes="interchange").one(0.0) == 1.0
    assert interpreted(WAVES, passes="inline,default").one(0.0) == 0.0


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("mistyped", "Float.*Integer|Integer.*Float"),
        ("circular", "not in scope"),
        ("crashing", "ZeroDivisionError"),
        ("confused", "'sin' where a Replacement was expected"),
    ],
)
def test_a_faulty_pass_is_reported_by_name(install, name, fault):
    install("waves", PASSES)
    with pytest.raises(ksc.CompileError, match=f"`{name}` of the plugin `waves` .*({fault})"):
        interpreted(WAVES, passes=name).one(0.0)


# Broken plugins


@pytest.mark.parametrize(
    ("code", "ks", "fault"),
    [
        ("import absent_module", "", "ModuleNotFoundError.*absent_module"),
        ("raise SystemExit(3)", "", "SystemExit"),
        ("plugin = 3", "", "is not a ksc.ext.Plugin"),
        ("plugin.add_pass('fuse', len)", "", "the pass `fuse` belongs to `ksc`"),
        ("plugin.add_pass('a,b', len)", "", "cannot be called 'a,b'"),
        ("plugin.add_pass('checkpoint', len)", "", "cannot be called"),
        ("plugin.add_pass('mine', None)", "", "argument 'run'"),
        ("plugin.add_backend('cpp', divmod)", "", "the backend `cpp` belongs to `ksc`"),
        ("plugin.add_primitive('print', len)", "", "the primitive `print` belongs to `ksc`"),
        ("plugin.add_header(HERE / 'absent.h')", "", "cannot read .*absent.h"),
        (DECLARE, "(def g Float", r"lib.ks:1:"),
        (DECLARE, "\n(def g Float () 1)", r"lib.ks:2:"),
        (DECLARE, "(edef exp Float Float)", r"lib.ks:1:.*`\[exp Float\]` is defined twice"),
        (DECLARE, '(assoc simd [exp Float] "0")', r"lib.ks:1:.*already has an associate"),
        (DECLARE, "(assoc c sin cos) (assoc c cos sin)", "has a cycle"),
        (DECLARE, '(edef g Float Float (cpp "{1}"))', "must be a C\\+\\+ expression"),
        (DECLARE, '(rule "r" (x : Float) (sin x) x)', "only def, edef and assoc"),
    ],
)
def test_a_broken_plugin_is_reported_by_name(install, code, ks, fault):
    install("a_sound", "plugin.add_pass('sound', lambda function: [])")
    install("broken", code, ks=ks)
    for _ in range(2):
        with pytest.raises(ksc.CompileError, match=f"`broken`, from ksc-broken 1.0, .*{fault}"):
            interpreted(SQUARE)


def test_an_entry_point_that_leads_nowhere_fails_the_command(install, tmp_path, capfd):
    install("lost", "", target="no_such_package.inner:plugin")
    said = output(capfd, tmp_path / "m.ks", SQUARE, "diff", status=1)
    assert "the plugin `lost`" in said and "no_such_package" in said


def test_two_plugins_cannot_take_one_name(install):
    for name in "first", "second":
        install(name, "plugin.add_pass('same', lambda function: [])")
    with pytest.raises(ksc.CompileError, match="`second`.*`same` belongs to `first`"):
        interpreted(SQUARE)


def test_a_faulty_generator_is_reported_by_name(install):
    install("many", "plugin.add_primitive('g', lambda types: '(edef g')")
    with pytest.raises(ksc.CompileError, match="the primitive `g` of the plugin `many` failed"):
        interpreted("(def f Float () (g 1.0))")


def test_the_map_shows_a_plugins_associations(example):
    [found] = ext.associations(interpreted(""), "[lambert_w Float]").values()
    assert (found["dot"], found["fwd"]) == ("W", "[rev [lambert_w Float]]")

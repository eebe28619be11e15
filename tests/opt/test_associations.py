"""Associations, and the pass that replaces a function by its associate.

The associates here disagree with their subjects, so that a result shows which of them ran.
"""

import pytest

import ksc
from ksc import ext

CLASSES = """
(def f Float (x : Float) (mul 1.0 x))
(def g Float (x : Float) (mul 10.0 x))
(def h Float (x : Float) (mul 100.0 x))
(assoc tens f g) (assoc hundreds f h) (assoc chain f g) (assoc chain g h) (assoc author f "nobody")
(def deep Float ((x : Float) (n : Integer)) (if (eq n 0) (f x) (add 0.0 (deep x (sub n 1)))))
(def main Float (x : Float) (add (f x) (deep x 2)))
"""


def interpreted(text, passes):
    return ksc.loads(text, backend="interpreter", passes=passes)


@pytest.mark.parametrize(
    ("passes", "factor"),
    [
        ("default", 1),
        ("replace:tens", 10),
        ("replace:tens,default", 10),
        ("default,replace:tens", 10),
        ("replace:hundreds,replace:tens,default", 100),
        ("replace:chain,default", 100),
        ("replace:unheard_of,default", 1),
    ],
)
def test_the_pipeline_picks_a_class_for_every_call_and_its_derivative(passes, factor):
    main = interpreted(CLASSES, passes).main
    assert (main(3.0), ksc.grad(main)(3.0)) == (6 * factor, 2 * factor)


def test_compiled_code_has_the_replacement():
    assert ksc.value_and_grad(ksc.loads(CLASSES, passes="replace:tens,default").main)(3.0) == (
        60,
        20,
    )


def test_a_function_is_known_by_its_name_and_its_type():
    text = """(def f Float (x : Float) 1.0) (def f Float (n : Integer) 1.0)
      (def g Float (x : Float) 2.0) (def g Float (n : Integer) 2.0)
      (def f_fast Float (n : Integer) 3.0) (assoc fast [f Float] g)
      (def main (Tuple Float Float) () (tuple (f 0.0) (f 0)))"""
    assert interpreted(text, "replace:fast").main() == (2.0, 1.0)


def test_a_schema_and_a_function_of_the_prelude_have_associates():
    text = """(forall (T) (def pick T (v : Vec T) (index 0 v)) (def last T (v : Vec T) (index 1 v))
                (assoc other [pick (Vec T)] last))
      (assoc other sin cos)
      (def main (Tuple Integer String Float) ()
        (tuple (pick (Vec_init 1 2)) (pick (Vec_init "a" "b")) (sin 0.0)))"""
    assert interpreted(text, "replace:other,default").main() == (2, "b", 1.0)


def test_an_associate_may_fall_back_on_its_subject():
    text = """(def f Float (x : Float) (mul x x))
      (def careful Float (x : Float) (if (gt x 9.0) 81.0 (f x)))
      (assoc safe f careful)
      (def main Float (x : Float) (f x))"""
    main = ksc.value_and_grad(interpreted(text, "replace:safe,default").main)
    assert (main(3.0), main(10.0)) == ((9.0, 6.0), (81.0, 0.0))


def test_a_rule_is_an_association_that_is_looked_up():
    text = """(def f Float (x : Float) x) (def slope Float ((x : Float) (d : Float)) (mul 7.0 d))
      (assoc rev f slope)"""
    assert ksc.value_and_grad(interpreted(text, "default").f)(2.0) == (2.0, 7.0)


@pytest.mark.parametrize(
    ("declaration", "fault"),
    [
        ("(assoc tens f h)", "already has an associate in the class `tens`"),
        ("(assoc chain h f)", "the class `chain` has a cycle"),
        ("(assoc new f f)", "has a cycle"),
        ("(assoc new f [deep (Tuple Float Integer)])", "cannot stand for"),
        ("(assoc new f absent)", "unknown function `absent`"),
        ("(assoc new absent f)", "unknown function `absent`"),
        ('(assoc rev f "text")', "must be a function"),
    ],
)
def test_a_faulty_association_is_an_error_at_its_place(declaration, fault):
    with pytest.raises(ksc.CompileError, match=fault) as caught:
        interpreted(CLASSES + declaration, "default")
    assert caught.value.file == "<string>" and caught.value.line > 1


def test_a_cycle_of_schemas_is_an_error():
    text = """(forall (T) (def a T (x : T) x) (def b T (x : T) x)
                (assoc c [a T] b) (assoc c [b T] a))
      (def main Float (x : Float) (a x))"""
    with pytest.raises(ksc.CompileError, match="the class `c` has a cycle"):
        interpreted(text, "replace:c").main(1.0)


@pytest.mark.parametrize("backend", ["cpp", "interpreter"])
def test_a_backend_without_code_for_an_edef_names_the_pass_to_run(backend):
    text = """(edef fast Float Float) (def plain Float (x : Float) (add x 1.0))
      (assoc portable fast plain) (def main Float (x : Float) (fast x))"""
    advice = f"the {backend} backend has no code(.|\n)*--passes replace:portable,default"
    with pytest.raises(ksc.CompileError, match=advice):
        ksc.loads(text, backend=backend).main(1.0)
    assert interpreted(text, "replace:portable,default").main(1.0) == 2.0


def test_the_map_has_every_class():
    module = interpreted(CLASSES, "default")
    assert ext.associations(module) == {
        "[f Float]": {
            "tens": "[g Float]",
            "hundreds": "[h Float]",
            "chain": "[g Float]",
            "author": "nobody",
        },
        "[g Float]": {"chain": "[h Float]"},
    }
    exp = ext.associations(module, "h", "[exp Float]")
    assert exp["[h Float]"] == {}
    assert {"simd", "python", "fwd", "rev"} <= set(exp["[exp Float]"])
    with pytest.raises(ksc.CompileError, match="no function 'absent'"):
        ext.associations(module, "absent")

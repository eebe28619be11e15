"""Programs on which a loop pass would go wrong if it were a little bolder."""

import numpy as np
import pytest

import ksc

X = np.linspace(0.1, 1.9, 19)


def test_threads_that_sum_into_a_state_can_read_the_one_before():
    text = """(def f (Vec Float) ((v : Vec Float) (ts : Vec Float))
      (fold (lam (a : Tuple (Vec Float) Float) (let ((s t) a)
        ($with "parallel" (sumbuild 40 (lam (k : Integer) (build (size s) (lam (j : Integer)
          (sin (mul (mul t (to_float k)) (index j s)))))))))) v ts))"""
    expected = np.sin(0.5 * np.arange(40)[:, None] * X).sum(0)
    assert ksc.loads(text, threads=2).f(X, np.array([0.5])) == pytest.approx(expected)


def test_tiles_on_threads_share_the_rows_that_they_clear():
    text = """(def f (Vec (Vec Float)) (v : Vec Float)
      ($with "parallel" ($with "tile:4" (build (size v) (lam (i : Integer)
        (sumbuild (size v) (lam (k : Integer) (build (size v) (lam (j : Integer)
          (sin (mul (index i v) (add (index k v) (index j v)))))))))))))"""
    f, expected = ksc.loads(text, threads=2).f, np.sin(X[:, None, None] * (X[:, None] + X)).sum(1)
    for _ in range(3):  # fresh memory is zero, and would hide a row that is not cleared
        assert f(X) == pytest.approx(expected)


def test_a_packed_sum_leaves_the_rows_of_other_threads_alone():
    text = """(def f Float ((x : Tensor 2 Float) (w : Tensor 2 Float))
      (let (((n d) (size x)) ((m wider) (size w)))
        ($with "parallel" ($with "vectorize" (sumbuild n (lam (i : Integer)
          (sumbuild m (lam (k : Integer) (sumbuild wider (lam (c : Integer)
            (if (lt c d) (mul (index (tuple i c) x) (index (tuple k c) w)) 0.0)))))))))))"""
    gradient = ksc.grad(ksc.loads(text, threads=2).f, wrt="x")
    x, w = np.ones((512, 4)), np.ones((2, 2048))
    assert all((gradient(x, w) == 2).all() for _ in range(50))


def test_sums_into_one_place_stay_apart_if_it_is_read_between_them():
    text = """(def f (Vec Float) (v : Vec Float)
      (let ((pairs (sumbuild (size v) (lam (i : Integer) (deltaVec 10 (div i 2) (index i v)))))
            (a (ts_add pairs (deltaVec 10 0 2.0))))
        (ts_add (map (lam (x : Float) (mul x x)) a) (deltaVec 10 0 3.0))))"""
    assert ksc.loads(text).f(np.ones(20)) == pytest.approx([19] + [4] * 9)


@pytest.mark.parametrize(
    ("other", "factor"),
    [
        ("(min (add i 1) (sub (size u) 1))", lambda i: min(i + 1, 18)),
        ("(max (sub i 1) 0)", lambda i: max(i - 1, 0)),
    ],
)
def test_a_product_of_clamped_indices_is_not_taken_for_affine(other, factor):
    text = f"""(def f (Vec Float) ((u : Vec Float) (v : Vec Float))
      (build (size u) (lam (i : Integer) (index (mul (max (sub i 1) 0) {other}) v))))"""
    expected = [max(i - 1, 0) * factor(i) for i in range(19)]
    assert ksc.loads(text).f(X, np.arange(400.0)) == pytest.approx(expected)


def test_lanes_do_not_share_a_ragged_sum():
    text = """(def g Float ((rows : Vec (Vec Float)) (x : Float))
      (sumbuild (size rows) (lam (k : Integer) (mul x (index 0 (index k rows))))))
    (def f (Vec Float) ((rows : Vec (Vec Float)) (v : Vec Float))
      (build (size v) (lam (i : Integer)
        (let (d (get$1$2 ([rev g] (tuple rows (index i v)) 1.0)))
          (sumbuild (size d) (lam (k : Integer) (exp (index 0 (index k d)))))))))"""
    assert ksc.loads(text).f([X[:2], X[:3]], X) == pytest.approx(2 * np.exp(X))


def test_a_packed_row_is_no_longer_than_its_buffer():
    text = """(def f (Vec Float) ((x : Tensor 2 Float) (w : Tensor 2 Float))
      (let (((n d) (size x)) ((m e) (size w)))
        ($with "vectorize" (build n (lam (i : Integer) (sumbuild m (lam (j : Integer)
          (sin (sumbuild e (lam (k : Integer)
            (mul (index (tuple i k) x) (index (tuple j k) w))))))))))))"""
    f, x = ksc.loads(text).f, np.linspace(0, 1, 185).reshape(37, 5)
    assert f(x, np.zeros((0, 2**40))) == pytest.approx(np.zeros(37))
    assert f(x, x[:3, :4]) == pytest.approx(np.sin(x[:, :4] @ x[:3, :4].T).sum(1))
    assert f(x[:1], x[:3]) == pytest.approx(np.sin(x[:1] @ x[:3].T).sum(1))


def test_lanes_do_not_share_a_tape_that_grows():
    text = """(def g Float ((k : Integer) (x : Float)) (if (eq k 0) x (g (div k 2) (sin x))))
    (def f Float ((v : Vec Float) (k : Integer)) (sum (map (lam (x : Float) (g k x)) v)))"""
    assert ksc.grad(ksc.loads(text).f)(X, 3) == pytest.approx(np.cos(np.sin(X)) * np.cos(X))


def test_rows_that_are_known_to_be_empty():
    text = """(def f (Tensor 2 Float) (v : Vec Float)
      (build (tuple (size v) 0) (lam (ij : Tuple Integer Integer) (index (get$1$2 ij) v))))"""
    assert ksc.loads(text).f(X).shape == (19, 0)


def test_extents_that_are_the_indices_of_two_loops():
    text = """(def f Float (v : Vec Float)
      (sumbuild (tuple 6 6) (lam (ij : Tuple Integer Integer) (let ((i j) ij)
        (sum (map (lam (x : Float) (sin x)) ($with "parallel"
          (buildFromSparse (constVec ij (tuple)) (mul (min (min i j) 1) (size v))
            (lam (k : Integer) (tuple (tuple (mod k i) (mod k j)) (index k v)))))))))))"""
    expected = ksc.loads(text, backend="interpreter").f(X)
    assert ksc.loads(text, threads=2).f(X) == pytest.approx(expected)


def test_a_tiled_nest_with_no_columns_still_checks_its_rows():
    text = """(def f (Vec Float) ((v : Vec Float) (places : Vec Integer))
      ($with "tile:4" (buildFromSparse (constVec 3 (tuple)) (size places) (lam (i : Integer)
        (tuple (index i places)
               (sumbuild (size v) (lam (j : Integer) (mul (to_float i) (index j v)))))))))"""
    with pytest.raises(ksc.ExecutionError, match="index 7 is out of range"):
        ksc.loads(text).f([], [1, 7])


def test_a_loop_prints_until_it_fails(capfd):
    text = """(def f Float ((v : Vec Float) (n : Integer))
      (sumbuild n (lam (i : Integer) (let ((x (index i v)) (_ (print x))) x))))"""
    with pytest.raises(ksc.ExecutionError, match="index 2 is out of range"):
        ksc.loads(text).f([1.5, 2.5], 3)
    assert capfd.readouterr().out == "1.52.5"


def test_a_check_of_the_first_element_does_not_stand_for_a_loops():
    text = """(def f Float ((v : Vec Float) (n : Integer))
      (let (first (index 0 v)) (sumbuild n (lam (i : Integer) (mul first (index i v))))))
    (def g Float ((v : Vec Float) (n : Integer))
      (if (gt (index 0 v) 0.0) (f v n) 0.0))"""
    with pytest.raises(ksc.ExecutionError, match="index 19 is out of range for size 19"):
        ksc.loads(text).g(X, 20)

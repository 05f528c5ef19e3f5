"""Working programs that rebuild something in a loop, each with a twist that a careless fix would break."""

GRAPH = """\
import importlib
import queue
import sys

import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_eager_execution()
np.random.seed(0)
x = tf.placeholder(tf.float32, [None, 2])
w = tf.Variable([[1.0], [2.0]])
loss = tf.reduce_mean(tf.square(tf.matmul(x, w) - 1))
train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
rows = np.random.normal(size=(6, 4, 2))
off = len(sys.argv) > 5
sess = tf.Session()
sess.run(tf.global_variables_initializer())
"""
TRIALS = """\
import functools

import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_eager_execution()
X, Y = np.ones((4, 2), "float32"), np.ones((4, 1), "float32")
def build(n):
    m = tf.keras.Sequential([tf.keras.layers.Dense(n, input_shape=(2,)), tf.keras.layers.Dense(1)])
    m.compile("sgd", "mse")
    return m
"""
TORCH = """\
import sys

import torch
from torch import nn
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 2))
data = [torch.randn(4, 2) for _ in range(6)]
off = len(sys.argv) > 5
def learn(net, opt, x):
    opt.zero_grad()
    net(x).pow(2).mean().backward()
    opt.step()
"""
KERAS = """\
import numpy as np
import tensorflow as tf
def make():
    return tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
a, b = make(), make()
X = np.ones((4, 2), "float32")
def slopes(m, vs):
    with tf.GradientTape() as t:
        l = tf.reduce_mean(m(X) ** 2)
    return t.gradient(l, vs)
"""

# After GRAPH. The op still moves before the loop, safely.
OPS_THAT_MOVE = {
    "saver-beside-logging": """
        for i in range(4):
            sess.run(train, {x: rows[i]})
            print(np.mean(rows[i]))
            tf.train.Saver().save(sess, "./model", write_meta_graph=False)
        """,
    "handler-for-the-end-of-the-data": """
        for r in rows:
            try:
                print(sess.run([train, tf.sqrt(loss)], {x: r}))
            except tf.errors.OutOfRangeError:
                break
        """,
    "every-other-step": """
        for i in range(6):
            sess.run(train, {x: rows[i]})
            if i % 2 == 0:
                print(sess.run(tf.reduce_mean(w)))
        """,
    "name-that-an-empty-loop-leaves": """
        shown = None
        for r in rows[:int(off)]:
            shown = tf.sqrt(loss)
            sess.run([train, shown], {x: r})
        print(shown is None)
        """,
    "name-that-a-function-reads-first": """
        def report(r):
            print(sess.run(shown, {x: r}))
        shown = loss
        for i in range(6):
            report(rows[i])
            shown = tf.sqrt(loss)
            sess.run([train, shown], {x: rows[i]})
        """,
    "list-that-grows": """
        for i in range(6):
            fetches = [tf.sqrt(loss)]
            if i % 2:
                fetches.append(train)
            print(sess.run(fetches, {x: rows[i]}))
        """,
    "list-that-a-callee-extends": """
        def go(fetches, i):
            fetches.append(train)
            return sess.run(fetches, {x: rows[i]})
        for i in range(6):
            fetches = [tf.sqrt(loss)]
            print(go(fetches, i))
        """,
    "several-draws-in-a-comprehension": """
        it = tf.data.make_one_shot_iterator(tf.data.Dataset.range(100))
        for i in range(6):
            print(sorted(sess.run([it.get_next() for _ in range(3)])))
        """,
    "assignment-to-a-slice": """
        for r in rows:
            sess.run(train, {x: r})
            sess.run(w[0].assign([0.0]))
        """,
    "after-an-early-stop": """
        for i, r in enumerate(rows):
            _, v = sess.run([train, loss], {x: r})
            if v < 1e-9:
                break
            if (i + 1) % 2 == 0 or i == 0:
                print(sess.run(tf.norm(w)))
        """,
    "in-a-method": """
        class T:
            def __init__(self):
                self.loss = loss; self.sess = sess; self.history = []; self.steps = 0
            def fit(self, data):
                for r in data:
                    self.steps += 1
                    _, v = self.sess.run([train, tf.sqrt(self.loss)], {x: r})
                    self.history.append(v)
        T().fit(rows)
        """,
    "in-a-function-that-is-called-twice": """
        def fit(data):
            for r in data:
                print(sess.run([train, tf.sqrt(loss)], {x: r}))
        fit(rows); fit(rows[:0])
        """,
}

# After GRAPH. Building before the loop would fail, so the op is built on first use.
OPS_THAT_STAY = {
    "missing-tensor-in-an-empty-loop": """
        for r in rows[len(sys.argv) + 9 :]:
            out = sess.graph.get_tensor_by_name("absent:0")
            print(sess.run(tf.nn.softmax(out), {x: r}))
        """,
    "handler-for-a-missing-tensor": """
        for r in rows:
            sess.run(train, {x: r})
            try:
                print(sess.run(tf.reduce_mean(sess.graph.get_tensor_by_name("acc:0"))))
            except KeyError:
                pass
        """,
    "setting-beside-the-step": """
        acc = tf.abs(w) if off else None
        for i in range(6):
            sess.run(train, {x: rows[i]})
            if off and i % 2 == 0:
                print(sess.run(tf.reduce_mean(acc)))
        """,
    "name-that-may-be-unset": """
        start = 100
        if off:
            teacher = tf.abs(w)
            start = 2
        for i in range(6):
            sess.run(train, {x: rows[i]})
            if i >= start:
                print(sess.run(tf.reduce_mean(teacher)))
        """,
    "none-in-an-empty-loop": """
        def validate(batches, val_loss=None):
            for b in batches:
                print(sess.run([loss, tf.sqrt(val_loss)], {x: b}))
        validate(rows[:0])
        """,
    "none-in-an-empty-inner-loop": """
        val = rows if off else rows[:0]
        vl = loss if off else None
        for i in range(6):
            sess.run(train, {x: rows[i]})
            for b in val:
                print(sess.run(tf.sqrt(vl), {x: b}))
        """,
    "callee-reads-what-the-loop-sets": """
        def scaled():
            return loss * k
        for i in range(6):
            k = 2.0
            print(sess.run([train, scaled()], {x: rows[i]}))
        """,
    "callee-reads-an-attribute": """
        class M:
            def scaled(self):
                return loss * self.k
        m = M()
        for i in range(6):
            m.k = 2.0
            print(sess.run([train, m.scaled()], {x: rows[i]}))
        """,
    "summary-that-is-never-built": """
        for i in range(6):
            sess.run(train, {x: rows[i]})
            if i > 10:
                sess.run(tf.summary.scalar("l", loss), {x: rows[i]})
        tf.summary.scalar("w", tf.reduce_sum(w))
        sess.run(tf.summary.merge_all())
        """,
    "item-that-may-be-unset": """
        heads = {"train": loss}
        if off:
            heads["val"] = loss
        for r in (rows if off else []):
            print(sess.run([train, tf.sqrt(heads["val"])], {x: r}))
        """,
    "item-that-is-absent": """
        def build():
            return {"train": loss}
        heads = build()
        for r in rows[:int(off)]:
            print(sess.run([train, tf.sqrt(heads["val"])], {x: r}))
        """,
    "attribute-that-may-be-unset": """
        class M:
            def __init__(self, val):
                if val:
                    self.v = loss
        m = M(off)
        for r in rows[:int(off)]:
            print(sess.run([train, tf.sqrt(m.v)], {x: r}))
        """,
    "second-name-that-may-be-unset": """
        if off:
            extra = loss
        for r in rows[:int(off)]:
            print(sess.run([train, tf.sqrt(extra)], {x: r}))
        """,
    "length-that-may-be-zero": """
        val = rows[:int(off)]
        for r in val:
            print(sess.run([train, loss * (1.0 / len(val))], {x: r}))
        """,
    "list-that-may-be-empty": """
        aux = [loss] * int(off)
        for i in range(6):
            sess.run(train, {x: rows[i]})
            if i < len(aux):
                print(sess.run(tf.add_n(aux), {x: rows[i]}))
        """,
    "setting-inside-all": """
        for i in range(6):
            sess.run(train, {x: rows[i]})
            if all([off, i % 2 == 0]):
                print(sess.run(tf.matmul(w, w)))
        """,
    "branch-for-another-shape": """
        for i, r in enumerate(rows):
            sess.run(train, {x: r})
            if r.shape[1] == 1:
                print(sess.run(tf.matmul(w, w)))
        """,
}

# After GRAPH. `load` would fail, or a moved op would miss a change, so the number is fed.
OPS_THAT_ARE_FED = {
    "property-over-a-class-attribute": """
        class Schedule:
            steps = 0
            @property
            def scale(self):
                return 0.5**self.steps
        settings = Schedule()
        for i in range(4):
            sess.run(train, {x: rows[i]})
            settings.steps += 1
            print(sess.run(w * settings.scale))
        """,
    "named-slice": """
        first = w[0]
        for i in range(6):
            sess.run(train, {x: rows[i]})
            sess.run(first.assign([0.1 * i]))
        """,
    "variable-found-by-name": """
        tf.disable_resource_variables()
        v = tf.Variable(0.0, name="v")
        sess.run(v.initializer)
        ref = sess.graph.get_tensor_by_name("v:0")
        for i in range(6):
            sess.run(train, {x: rows[i]})
            sess.run(tf.assign(ref, 0.1 * i))
        print(sess.run(v))
        """,
    "variable-that-changes-shape": """
        v = tf.Variable([0.0], shape=tf.TensorShape(None))
        for i in range(6):
            sess.run(v.assign(np.zeros(i + 1, "float32")))
            sess.run(train, {x: rows[i]})
        """,
    "attribute-that-a-generator-sets": """
        class S:
            def __init__(self):
                self.k = 1.0
            def batches(self):
                for r in rows:
                    self.k *= 0.5
                    yield r
        s = S()
        for r in s.batches():
            print(sess.run([train, loss * s.k], {x: r}))
        """,
    "attribute-that-an-iterator-sets": """
        class S:
            def __init__(self):
                self.k = 0
            def __iter__(self):
                return self
            def __next__(self):
                self.k += 1
                if self.k > 5:
                    raise StopIteration
                return rows[self.k]
        s = S()
        for r in s:
            print(sess.run([train, loss * s.k], {x: r}))
        """,
    "first-value-is-shared": """
        n = tf.constant(3)
        v = tf.Variable(n); z = tf.zeros([n]); tf.get_static_value(n)
        for i in range(6):
            sess.run(v.assign(i))
            sess.run(train, {x: rows[i]})
        print(sess.run(v))
        """,
}

# After GRAPH.
OPS_WITHOUT_FIX = {
    "result-that-the-caller-changes": """
        def metrics():
            return {"rmse": tf.sqrt(loss)}
        for i in range(6):
            fetches = metrics()
            if i % 2:
                fetches["train"] = train
            print(sess.run(fetches, {x: rows[i]}))
        """,
    "result-that-is-used-up": """
        gv = tf.gradients(loss, [w]); sgd = tf.train.GradientDescentOptimizer(0.1)
        def pairs_and_op():
            return zip(gv, [w]), sgd.apply_gradients(zip(gv, [w]))
        for r in rows:
            pairs, op = pairs_and_op()
            sess.run(op, {x: r})
            print(len(list(pairs)))
        """,
    "function-that-would-need-a-global-cache": """
        def norm(tensor):
            return sess.run(tf.norm(tensor))
        for i in range(4):
            sess.run(train, {x: rows[i]})
            print(norm(w))
        """,
    "attribute-set-by-name": """
        import argparse
        settings = argparse.Namespace(scale=1.0)
        for i in range(4):
            sess.run(train, {x: rows[i]})
            for name, value in {"scale": i}.items():
                setattr(settings, name, value)
            print(sess.run(w * settings.scale))
        """,
    "attributes-updated-together": """
        import argparse
        settings = argparse.Namespace(scale=1.0)
        for i in range(4):
            sess.run(train, {x: rows[i]})
            vars(settings).update(scale=i)
            print(sess.run(w * settings.scale))
        """,
    "attribute-that-a-library-changes": """
        import schedules
        import argparse
        settings = argparse.Namespace(scale=1.0)
        for i in range(4):
            sess.run(train, {x: rows[i]})
            schedules.advance(settings)
            print(sess.run(w * settings.scale))
        """,
    "flag-set-as-an-item": """
        from absl import flags
        settings = flags.FLAGS
        for i in range(4):
            sess.run(train, {x: rows[i]})
            settings["scale"].value = i
            print(sess.run(w * settings.scale))
        """,
    "saver-with-a-limit": """
        for i in range(4):
            sess.run(train, {x: rows[i]})
            tf.train.Saver(max_to_keep=1).save(sess, "./model", i)
        """,
    "saver-after-keras": """
        m = tf.keras.Sequential([tf.keras.layers.Dense(2)])
        m.compile("adam", "mse")
        for i in range(4):
            sess.run(train, {x: rows[i]})
            m.train_on_batch(rows[i], rows[i])
            tf.train.Saver().save(sess, "./model")
        """,
    "saver-after-a-library": """
        import averages
        for i in range(4):
            sess.run(train, {x: rows[i]})
            averages.track(sess, w)
            tf.train.Saver().save(sess, "./model")
        """,
    "object-that-is-initialised-again": """
        class Net:
            def __init__(self):
                self.w = tf.Variable(1.0)
                sess.run(self.w.initializer)
            def size(self):
                return sess.run(tf.abs(self.w))
        net = Net()
        for i in range(4):
            sess.run(train, {x: rows[i]})
            print(net.size())
        net.__init__()
        print(net.size())
        """,
    "else-of-a-try": """
        for r in rows:
            sess.run(train, {x: r})
            try:
                t = sess.graph.get_tensor_by_name("acc:0")
            except KeyError:
                pass
            else:
                print(sess.run(tf.reduce_mean(t)))
        """,
    "gradients-that-are-extended": """
        for i in range(6):
            fetches = tf.gradients(loss, [w])
            if i % 2:
                fetches.append(train)
            print(len(sess.run(fetches, {x: rows[i]})))
        """,
    "several-draws-in-one-run": """
        it = tf.data.make_one_shot_iterator(tf.data.Dataset.range(100))
        for i in range(6):
            parts = []
            for k in range(3):
                print(k)
                parts.append(it.get_next())
            print(sorted(sess.run(parts)))
        """,
    "draws-for-two-names": """
        it = tf.data.make_one_shot_iterator(tf.data.Dataset.range(100))
        for i in range(6):
            parts = []
            for k in ("a", "b"):
                print(k)
                parts.append(it.get_next())
            print(sorted(sess.run(parts)))
        """,
    "draws-through-a-helper": """
        it = tf.data.make_one_shot_iterator(tf.data.Dataset.range(100))
        def nxt():
            print("drawing")
            return it.get_next()
        for i in range(6):
            print(sorted(sess.run([nxt(), nxt()])))
        """,
    "draws-that-are-collected": """
        samples = []
        for r in rows:
            sess.run(train, {x: r})
            samples.append(tf.random_normal([]))
        print(len(set(sess.run(samples))))
        """,
    "value-that-may-be-a-tensor": """
        schedule = importlib.import_module("tensorflow").cast
        v = tf.Variable(0.0)
        for i in range(6):
            sess.run(v.assign(schedule(i, "float32")))
            sess.run(train, {x: rows[i]})
        print(sess.run(v))
        """,
    "graph-that-is-not-the-default": """
        g = tf.Graph()
        with g.as_default():
            v = tf.Variable(1.0)
            step = v.assign_add(1.0)
        s = tf.Session(graph=g)
        s.run(v.initializer)
        for i in range(6):
            print(s.run([step, step * float(i)]))
        """,
    "feed-that-may-be-none": """
        def go(feed=None):
            for i in range(6):
                print(sess.run([w, w * float(i)], feed))
        go()
        """,
    "item-of-an-item-is-set": """
        mask = np.ones((2, 1), "float32")
        for i in range(6):
            mask[0][0] = i
            print(sess.run([train, tf.matmul(x, mask)], {x: rows[i]}))
        """,
    "view-is-changed": """
        mask = np.ones((2, 1), "float32")
        flat = mask.reshape(-1)
        for i in range(6):
            flat *= 0.5
            print(sess.run([train, tf.matmul(x, mask)], {x: rows[i]}))
        """,
    "array-is-copied-into": """
        mask = np.ones((2, 1), "float32")
        for i in range(6):
            np.copyto(mask, i)
            print(sess.run([train, tf.matmul(x, mask)], {x: rows[i]}))
        """,
    "callee-changes-the-array": """
        mask = np.ones((2, 1), "float32")
        def decay(a):
            a *= 0.5
        for i in range(6):
            decay(mask)
            print(sess.run([train, tf.matmul(x, mask)], {x: rows[i]}))
        """,
    "generator-changes-the-array": """
        mask = np.ones((2, 1), "float32")
        def batches():
            for r in rows:
                mask[:] = r[0, 0]
                yield r
        for r in batches():
            print(sess.run([train, tf.matmul(x, mask)], {x: r}))
        """,
    "item-from-a-queue": """
        q = queue.Queue()
        for k in range(9): q.put(float(k))
        for r in rows:
            print(sess.run([train, tf.add(loss, q.get())], {x: r}))
        """,
    "dependencies-that-change": """
        a, b = w.assign_add([[1.0], [0.0]]), w.assign_add([[0.0], [1.0]])
        for i in range(6):
            with tf.control_dependencies([a if i % 2 else b]):
                op = tf.identity(loss)
            sess.run(op, {x: rows[i]})
        """,
    "saver-that-would-miss-a-variable": """
        def save(p):
            return tf.train.Saver().save(sess, p)
        for i in range(6):
            sess.run(train, {x: rows[i]})
            save("./a")
        v = tf.Variable(1.0); sess.run(v.initializer)
        tf.train.Saver().restore(sess, save("./b"))
        """,
    "state-that-is-a-sum": """
        g = tf.gradients(loss, [w])[0]
        acc = [0.0]
        for i in range(6):
            acc[0] = acc[0] + tf.reduce_sum(g * g)
            _, a = sess.run([w.assign_sub(0.1 * g / tf.sqrt(acc[0])), acc[0]], {x: rows[i]})
            print("%.1f" % a)
        """,
    "array-changes-between-loops": """
        mask = np.ones((2, 1), "float32")
        def score(r):
            print(sess.run([train, tf.matmul(x, mask)], {x: r}))
        for r in rows:
            score(r)
        mask[0] = 0
        for r in rows:
            score(r)
        """,
    "global-changes-between-loops": """
        k = 1.0
        def scaled():
            return loss * k
        def score(r):
            print(sess.run([train, scaled()], {x: r}))
        for r in rows:
            score(r)
        k = 2.0
        for r in rows:
            score(r)
        """,
    "attribute-changes-between-loops": """
        class M:
            k = 1.0
            def scaled(self):
                return loss * self.k
            def score(self, r):
                print(sess.run([train, self.scaled()], {x: r}))
        m = M()
        for r in rows:
            m.score(r)
        m.k = 2.0
        for r in rows:
            m.score(r)
        """,
    "setting-changes-between-loops": """
        cfg = {"k": 1.0}
        def score(r):
            print(sess.run([train, loss * cfg["k"]], {x: r}))
        for r in rows:
            score(r)
        cfg["k"] = 2.0
        for r in rows:
            score(r)
        """,
    "op-that-needs-the-shape": """
        for i in range(6):
            t = w * float(i)
            print(sess.run([train, tf.unstack(t)], {x: rows[i]}))
        """,
    "array-changes-before-the-run": """
        for i in range(6):
            a = np.ones((2, 1), "float32") * i
            t = w * a
            a[0] = 7
            print(sess.run([train, t], {x: rows[i]}))
        """,
    "fed-op-is-a-dependency": """
        for i in range(6):
            op = w.assign_sub(w * (0.1 * i))
            with tf.control_dependencies([op]):
                after = tf.identity(loss)
            sess.run(op)
            print(sess.run(after, {x: rows[i]}))
        """,
    "draw-of-the-last-pass": """
        prev = None
        for i in range(6):
            n = tf.random_normal([])
            if prev is not None:
                a, b = sess.run([n, prev]); print(a == b)
            sess.run([train, n], {x: rows[i]})
            prev = n
        """,
    "builtin-of-a-tensor": """
        target = tf.Variable([[0.0], [0.0]])
        for i in range(6):
            sess.run(train, {x: rows[i]})
            sess.run(target.assign(abs(importlib.import_module("__main__").w)))
        print(sess.run(target))
        """,
    "own-assign-method": """
        class Knob:
            def __init__(self):
                self.v = tf.Variable(0.0)
            def assign(self, k):
                return self.v.assign(2 * k)
        class M:
            def __init__(self):
                self.knob = Knob()
        m = importlib.import_module("__main__").M()
        for i in range(6):
            sess.run(m.knob.assign(float(i)))
            sess.run(train, {x: rows[i]})
        """,
    "saver-is-asked-for-its-files": """
        saver = tf.train.Saver(); saver.save(sess, "./s")
        for i in range(6):
            sess.run(train, {x: rows[i]})
            s2 = tf.train.Saver()
            s2.save(sess, "./k", i)
            print(s2.last_checkpoints[-1])
        """,
    "state-of-another-type": """
        d = tf.Variable(np.ones(2)); sess.run(d.initializer)
        g = tf.gradients(tf.reduce_sum(d * d), [d])[0]
        vel = [0.0]
        for i in range(6):
            vel[0] = 0.9 * vel[0] + tf.cast(g, tf.float32)
            sess.run(d.assign_sub(tf.cast(0.1 * vel[0], tf.float64)))
        """,
}

# After TRIALS.
TRIALS_THAT_ARE_CLEARED = {
    "last-model-is-used": """
        scores = []
        for n in range(1, 4):
            m = build(n)
            h = m.fit(X, Y, verbose=0)
            scores.append(m.evaluate(X, Y, verbose=0))
        m.predict(X)
        """,
    "best-numbers-are-kept": """
        best = 1e9; best_n = None
        for n in range(1, 4):
            m = build(n)
            m.fit(X, Y, verbose=0)
            s = m.evaluate(X, Y, verbose=0)
            if s < best:
                best, best_n = s, n
                weights = m.get_weights()
        """,
    "losses-are-kept": """
        hs = []
        for n in range(1, 4):
            m = build(n)
            hs.append(m.fit(X, Y, verbose=0).history["loss"])
        """,
}

# After TRIALS.
TRIALS_WITHOUT_FIX = {
    "library-with-ops-of-its-own": """
        import augmenting
        for n in range(1, 4):
            build(n).fit(augmenting.flip(X), Y, verbose=0)
        """,
    "best-in-a-tuple": """
        best = (9e9, None)
        for n in range(1, 4):
            m = build(n)
            m.fit(X, Y, verbose=0)
            if n < best[0]:
                best = (n, m)
        best[1].predict(X)
        """,
    "best-by-min": """
        best = (9e9, None)
        for n in range(1, 4):
            m = build(n)
            m.fit(X, Y, verbose=0)
            best = min(best, (n, m))
        best[1].predict(X)
        """,
    "previous-model": """
        prev = None
        for n in range(1, 4):
            m = build(2)
            if prev is not None:
                m.set_weights(prev.get_weights())
            m.fit(X, Y, verbose=0)
            prev = m
        """,
    "last-pass-is-skipped": """
        for n in range(1, 5):
            if n % 2 == 0:
                continue
            m = build(n)
            m.fit(X, Y, verbose=0)
        m.predict(X)
        """,
    "metric-before": """
        auc = tf.keras.metrics.MeanAbsoluteError()
        for n in range(1, 4):
            m = build(n)
            m.compile("sgd", "mse", metrics=[auc])
            m.fit(X, Y, verbose=0)
        """,
    "input-before": """
        inp = tf.keras.Input((2,))
        for n in range(1, 4):
            m = tf.keras.Model(inp, tf.keras.layers.Dense(1)(inp))
            m.compile("sgd", "mse")
            m.fit(X, Y, verbose=0)
        """,
    "cached-layer": """
        @functools.lru_cache()
        def base():
            return tf.keras.layers.Dense(2, input_shape=(2,))
        for n in range(1, 4):
            m = tf.keras.Sequential([base(), tf.keras.layers.Dense(1)])
            m.compile("sgd", "mse")
            m.fit(X, Y, verbose=0)
        """,
    "best-in-an-object": """
        class T:
            best = None
            def offer(self, m, s):
                if self.best is None or s < self.s:
                    self.best, self.s = m, s
        t = T()
        for n in range(1, 4):
            m = build(n)
            m.fit(X, Y, verbose=0)
            t.offer(m, n)
        t.best.predict(X)
        """,
    "best-in-a-heap": """
        import heapq
        heap = []
        for n in range(1, 4):
            m = build(n)
            m.fit(X, Y, verbose=0)
            heapq.heappush(heap, (n, m))
        heap[0][1].predict(X)
        """,
    "closures-are-kept": """
        fs = []
        for n in range(1, 4):
            m = build(n)
            m.fit(X, Y, verbose=0)
            fs.append(lambda d, m=m: m.predict(d))
        fs[0](X)
        """,
    "model-of-a-history": """
        hs = []
        for n in range(1, 4):
            m = build(n)
            hs.append(m.fit(X, Y, verbose=0))
        hs[0].model.predict(X)
        """,
    "models-are-yielded": """
        def models():
            for n in range(1, 4):
                m = build(n)
                m.fit(X, Y, verbose=0)
                yield m
        for m in list(models()):
            m.predict(X)
        """,
    "part-of-the-first-model": """
        for n in range(1, 4):
            m = build(n)
            m.fit(X, Y, verbose=0)
            if n == 1:
                enc = tf.keras.Model(m.input, m.layers[0].output)
        enc.predict(X)
        """,
    "lists-are-joined": """
        ms = []
        for n in range(1, 4):
            m = build(n)
            m.fit(X, Y, verbose=0)
            ms = ms + [m]
        ms[0].predict(X)
        """,
    "callback-keeps-models": """
        class Keep(tf.keras.callbacks.Callback):
            kept = []
            def on_train_end(self, logs=None):
                self.kept.append(self.model)
        cb = Keep()
        for n in range(1, 4):
            m = build(n)
            m.fit(X, Y, verbose=0, callbacks=[cb])
        cb.kept[0].predict(X)
        """,
    "saver-of-the-first-pass": """
        best = None
        for n in range(1, 5):
            p = tf.placeholder(tf.float32, [None, 2]); out = tf.layers.dense(p, n)
            op = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(out))
            s = tf.Session(); s.run(tf.global_variables_initializer())
            for k in range(5):
                s.run(op, {p: X})
            if n == 1:
                saver = tf.train.Saver(); path = saver.save(s, "./b")
        with tf.Session() as s:
            saver.restore(s, path)
        """,
    "callback-for-two-models": """
        class C(tf.keras.callbacks.Callback):
            def on_batch_end(self, batch, logs=None):
                g = tf.keras.backend.gradients(self.model.output, self.model.trainable_weights)
                tf.keras.backend.get_session().run(g, {self.model.input: X})
        c = C()
        a, b = build(1), build(2)
        a.fit(X, Y, callbacks=[c], verbose=0); b.fit(X, Y, callbacks=[c], verbose=0)
        """,
}

# After TORCH. The optimizer is made on first use.

# After TORCH.
TORCH_WITHOUT_FIX = {
    "model-that-may-be-none": """
        head = nn.Linear(2, 2) if off else None
        start = 2 if off else 99
        for i, x in enumerate(data):
            if i >= start:
                opt = torch.optim.Adam(head.parameters())
                learn(head, opt, x)
        """,
    "handler-for-no-weights": """
        model = nn.Sequential(nn.ReLU())
        for x in data:
            try:
                opt = torch.optim.Adam(model.parameters())
                learn(model, opt, x)
            except ValueError:
                print("nothing to train")
        """,
    "model-is-converted-first": """
        for x in data:
            model.double()
            opt = torch.optim.Adagrad(model.parameters())
            learn(model, opt, x.double())
        """,
    "lazy-layer": """
        model = nn.Sequential(nn.LazyLinear(2))
        for x in data:
            out = model(x)
            opt = torch.optim.Adagrad(model.parameters())
            learn(model, opt, x)
        """,
    "loop-is-in-a-caller": """
        def improve(net):
            optimizer = torch.optim.Adam(net.parameters())
            net(torch.ones(net.in_features)).sum().backward()
            optimizer.step()
        net = torch.nn.Linear(2, 1)
        for step in range(9):
            improve(net)
    """,
    "name-is-deleted-on-each-pass": """
        net = torch.nn.Linear(2, 1)
        for step in range(9):
            adam = torch.optim.Adam(net.parameters())
            net(torch.ones(2)).sum().backward()
            adam.step()
            del adam
    """,
    "rate-is-multiplied": """
        for x in data:
            opt = torch.optim.Adam(model.parameters())
            for g in opt.param_groups:
                g["lr"] *= 10
            learn(model, opt, x)
            print(opt.param_groups[0]["lr"])
        """,
    "rate-is-set-on-some-passes": """
        for i, x in enumerate(data):
            opt = torch.optim.Adam(model.parameters())
            if i < 3:
                opt.param_groups[0]["lr"] = 1e-5
            learn(model, opt, x)
            print(opt.param_groups[0]["lr"])
        """,
    "first-rate-is-read": """
        for i, x in enumerate(data):
            opt = torch.optim.Adam(model.parameters(), lr=0.1 / (i + 1))
            learn(model, opt, x)
            print(1 / opt.defaults["lr"])
        """,
    "model-is-converted-midway": """
        for i, x in enumerate(data):
            if i == 3:
                model.double()
            opt = torch.optim.Adam(model.parameters())
            learn(model, opt, x.to(model[0].weight.dtype))
        """,
    "weights-are-pruned": """
        p = torch.ones(9, requires_grad=True)
        for x in data:
            opt = torch.optim.Adam([p])
            opt.zero_grad()
            (p.sum() * x.sum()).backward()
            opt.step()
            p.data = p.data[:-1]
            p.grad = None
        """,
    "two-models": """
        other = nn.Linear(2, 2)
        for x in data:
            for net in (model, other):
                opt = torch.optim.Adam(net.parameters())
                learn(net, opt, x)
        """,
    "layer-is-added-between-loops": """
        def epoch(net):
            opt = torch.optim.Adam(net.parameters())
            for x in data:
                learn(net, opt, x)
            print(len(opt.param_groups[0]["params"]))
        for e in range(5):
            epoch(model)
        model.add_module("h", nn.Linear(2, 2))
        for e in range(5):
            epoch(model)
        """,
    "list-grows-between-loops": """
        head = nn.Linear(2, 2)
        params = list(model.parameters())
        def epoch():
            opt = torch.optim.Adam(params)
            for x in data:
                learn(model, opt, x)
            print(len(opt.param_groups[0]["params"]))
        for e in range(5):
            epoch()
        params.extend(head.parameters())
        for e in range(5):
            epoch()
        """,
    "converted-between-loops": """
        def epoch(net):
            opt = torch.optim.Adam(net.parameters())
            for x in data:
                learn(net, opt, x.to(net[0].weight.dtype))
        for e in range(5):
            epoch(model)
        model.double()
        for e in range(5):
            epoch(model)
        """,
    "pruned-between-loops": """
        p = torch.ones(9, requires_grad=True)
        def step(p, x):
            opt = torch.optim.Adam([p])
            opt.zero_grad()
            (p.sum() * x.sum()).backward()
            opt.step()
        for x in data:
            step(p, x)
        p.data = p.data[:4]; p.grad = None
        for x in data:
            step(p, x)
        """,
    "weights-that-have-gradients": """
        for x in data:
            model(x).sum().backward()
            opt = torch.optim.Adam([p for p in model.parameters() if p.grad is not None])
            opt.step()
        """,
    "weights-are-reparametrised": """
        for i, x in enumerate(data):
            if i == 2:
                nn.utils.weight_norm(model[0])
            opt = torch.optim.Adam(model.parameters())
            learn(model, opt, x)
            print(len(opt.param_groups[0]["params"]))
        """,
}

# After KERAS.
KERAS_WITHOUT_FIX = {
    "models-take-turns": """
        for i in range(6):
            m = a if i % 2 else b
            opt = tf.keras.optimizers.Adam()
            opt.apply_gradients(zip(slopes(m, m.trainable_variables), m.trainable_variables))
        """,
    "two-models": """
        for i in range(6):
            for m in (a, b):
                opt = tf.keras.optimizers.Adam()
                opt.apply_gradients(zip(slopes(m, m.trainable_variables), m.trainable_variables))
        """,
    "one-model-on-each-branch": """
        for i in range(6):
            opt = tf.keras.optimizers.Adam()
            if i % 2:
                opt.apply_gradients(zip(slopes(a, a.trainable_variables), a.trainable_variables))
            else:
                opt.apply_gradients(zip(slopes(b, b.trainable_variables), b.trainable_variables))
        """,
    "variable-as-key": """
        w = tf.Variable(1.0)
        def step(v):
            with tf.GradientTape() as t:
                l = v * v
            tf.keras.optimizers.Adam().apply_gradients(zip(t.gradient(l, [v]), [v]))
        for i in range(6):
            step(w)
        """,
    "kernel-as-key": """
        def step(v):
            tf.keras.optimizers.Adam().apply_gradients(zip(slopes(a, [v]), [v]))
        for i in range(6):
            step(a.layers[0].kernel)
        """,
    "only-weights-are-passed": """
        def step(vs):
            tf.keras.optimizers.Adam().apply_gradients(zip(slopes(a, vs), vs))
        for i in range(6):
            step(a.trainable_variables)
        """,
    "weight-by-index": """
        def step(m, k):
            vs = [m.trainable_variables[k]]
            tf.keras.optimizers.Adam().apply_gradients(zip(slopes(m, vs), vs))
        for i in range(6):
            step(a, 0)
            step(a, 1)
        """,
    "own-schedule": """
        class S(tf.keras.optimizers.schedules.LearningRateSchedule):
            def __init__(self, k): self.k = k
            def __call__(self, s): return self.k
        for i in range(6):
            opt = tf.keras.optimizers.Adam(S(0.1 / (i + 1)))
            opt.apply_gradients(zip(slopes(a, a.trainable_variables), a.trainable_variables))
        """,
    "rate-is-halved": """
        for i in range(6):
            opt = tf.keras.optimizers.Adam(0.1)
            opt.learning_rate.assign(opt.learning_rate * 0.5)
            opt.apply_gradients(zip(slopes(a, a.trainable_variables), a.trainable_variables))
            print(float(opt.learning_rate))
        """,
    "list-of-weights-grows": """
        vs = list(a.trainable_variables)
        for i in range(6):
            if i == 3:
                vs.extend(b.trainable_variables)
            opt = tf.keras.optimizers.Adam()
            opt.apply_gradients(zip([tf.ones_like(v) for v in vs], vs))
        """,
}

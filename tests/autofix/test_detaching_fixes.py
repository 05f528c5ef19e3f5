"""The text that the fixes of TL201 and TL203 write, and where they hold back."""

import textwrap

import pytest
from fix_outcomes import fixed, replaced

RULES = "TL201,TL203"
TRAINING = """\
import numpy as np
import torch
from logs import publish

{helpers}

def fit(net, loader, extra):
    optimizer = torch.optim.Adam(net.parameters())
    total, kept = 0, []
    for x, y in loader:
        out = net(x)
        loss = torch.nn.functional.mse_loss(out, y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        {store}
    {read}
"""
IF_TENSOR = "each.detach() if torch.is_tensor(each) else each"
METER = """
class Meter:
    def __init__(self):
        self.sum = 0

    def update(self, value, count):
        self.sum += value * count


meter, other = Meter(), Meter()
"""


def training(store, read="pass", helpers=""):
    return TRAINING.format(store=store, read=read, helpers=helpers)


@pytest.mark.parametrize(
    ("read", "form"),
    [
        ("pass", "item"),
        ("print(f'{total / len(loader):.3f}')", "item"),
        ("print('{:.3f}'.format(float(total)))", "item"),
        ("print(total.item())", "detach"),
        ("print((total / len(loader)).cpu())", "detach"),
        ("print(total.data)", "detach"),
        ("print(torch.sqrt(total))", "detach"),
        ("publish(total)", "detach"),
        ("extra.total = total", "detach"),
        ("return {'loss': total / 2}", "detach"),
        ("yield total", "detach"),
    ],
)
def test_a_total_takes_the_form_that_its_readers_need(project, run, read, form):
    outcome = fixed(project, run, training("total += loss", read), RULES)
    assert outcome.after == replaced(outcome.before, {"+= loss": f"+= loss.{form}()"})
    assert (outcome.safety, outcome.left) == (["safe"], [])


@pytest.mark.parametrize(
    ("read", "form"),
    [
        ("print(np.mean(kept[-10:]), sum(kept) / len(kept), kept[-1])", "item"),
        ("print(torch.stack(kept).mean())", "detach"),
        ("print(kept[-1].item())", "detach"),
        ("print(kept.pop().item())", "detach"),
        ("print(min(kept).item())", "detach"),
        ("print(sum(kept).item())", "detach"),
        ("print([each.item() for each in kept])", "detach"),
        ("print([each.cpu() for _, each in enumerate(sorted(kept[1:]))])", "detach"),
        ("print(list(map(lambda each: each.item(), kept)))", "detach"),
        ("print(sorted(kept, key=lambda each: each.item()))", "detach"),
        ("return kept", "detach"),
    ],
)
def test_a_list_takes_the_form_that_its_readers_need(project, run, read, form):
    outcome = fixed(project, run, training("kept.append(loss)", read), RULES)
    assert outcome.after == replaced(outcome.before, {"append(loss)": f"append(loss.{form}())"})
    assert (outcome.safety, outcome.left) == (["safe"], [])


@pytest.mark.parametrize(
    ("store", "mended"),
    [
        ("total += loss * len(x)", "total += loss.item() * len(x)"),
        ("total += loss + extra.penalty()", "total += (loss + extra.penalty()).detach()"),
        ("total += out.sum(0)", "total += out.sum(0).detach()"),
        ("total = 0.9 * total + 0.1 * loss", "total = 0.9 * total + 0.1 * loss.item()"),
        ("total += (loss - total) / 10", "total += (loss.item() - total) / 10"),
        ("kept.append(out)", "kept.append(out.detach())"),
        ("kept += [loss]", "kept += [loss.item()]"),
        ("kept.extend(out)", "kept.extend(out.detach())"),
        ("kept.append((x, out, loss))", "kept.append((x, out.detach(), loss.detach()))"),
        (
            "kept.append({'rows': len(x), 'loss': loss})",
            "kept.append({'rows': len(x), 'loss': loss.detach()})",
        ),
        (
            "both = out, loss; kept.append(both)",
            "both = out, loss; kept.append(tuple(each.detach() for each in both))",
        ),
        (
            "row = (x, y, out); kept.append(row)",
            f"row = (x, y, out); kept.append(tuple({IF_TENSOR} for each in row))",
        ),
        (
            "row = dict(x=x, loss=loss); kept.append(row)",
            f"row = dict(x=x, loss=loss); kept.append({{key: {IF_TENSOR} for key, each in row.items()}})",
        ),
    ],
)
def test_only_what_is_attached_is_detached(project, run, store, mended):
    outcome = fixed(project, run, training(store), RULES)
    assert (outcome.after, outcome.left) == (training(mended), [])


def test_a_meter_that_also_gets_numbers_is_mended_at_its_callers(project, run):
    calls = "meter.update(loss, 8); other.update(out.mean(), 8); meter.update(0.5, 8)"
    outcome = fixed(project, run, training(calls, helpers=METER), RULES)
    assert outcome.after == replaced(
        outcome.before, {"(loss, 8)": "(loss.detach(), 8)", "mean(),": "mean().detach(),"}
    )


def test_a_helper_that_still_needs_the_graph_is_mended_inside(project, run):
    faulty = """
        import torch

        history = []

        def descend(loss, optimizer):
            history.append(loss)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        def fit(net, loader, optimizer):
            for x, y in loader:
                descend(torch.nn.functional.mse_loss(net(x), y), optimizer)
        """
    outcome = fixed(project, run, faulty, RULES)
    mended = {"append(loss)": "append(loss.detach() if torch.is_tensor(loss) else loss)"}
    assert (outcome.after, outcome.left) == (replaced(outcome.before, mended), [])


def test_a_helper_that_also_keeps_the_graph_for_a_later_pass_is_mended_inside(project, run):
    faulty = """
        import torch

        history, pending = [], []

        def note(loss):
            history.append(loss)
            pending.append(loss)

        def fit(loader):
            net = torch.nn.Linear(4, 1)
            optimizer = torch.optim.Adam(net.parameters())
            for x, y in loader:
                if len(pending) == 4:
                    optimizer.zero_grad()
                    torch.stack(pending).sum().backward()
                    optimizer.step()
                    pending.clear()
                note(torch.nn.functional.mse_loss(net(x), y))
        """
    outcome = fixed(project, run, faulty, RULES)
    mended = {"history.append(loss)": "history.append(loss.detach() if torch.is_tensor(loss) else loss)"}
    assert outcome.after == replaced(outcome.before, mended)


def test_a_helper_that_passes_its_arguments_on_as_a_tuple(project, run):
    helper = "memory = []\n\ndef push(*row):\n    memory.append(row)\n"
    outcome = fixed(project, run, training("push(x, out)", helpers=helper), RULES)
    assert outcome.after == replaced(
        outcome.before, {"append(row)": f"append(tuple({IF_TENSOR} for each in row))"}
    )


def test_a_record_that_is_filled_in_later_is_not_copied(project, run):
    outcome = fixed(project, run, training("row = {'loss': loss}; kept.append(row); row['x'] = x"), RULES)
    assert (outcome.after, outcome.safety) == (outcome.before, [None])


RECURRENT = """
    import torch

    def roll_out(frames):
        cell = torch.nn.{layer}(4, 8)
        optimizer = torch.optim.Adam(cell.parameters())
        states = []
        for frame in frames:
            result = cell(frame)
            optimizer.zero_grad()
            result[0].sum().backward()
            optimizer.step()
            states.append({kept})
    """


@pytest.mark.parametrize(
    ("layer", "kept", "mended"),
    [
        ("GRUCell", "result", "result.detach()"),
        ("LSTMCell", "result", "tuple(each.detach() for each in result)"),
        ("LSTMCell", "result[1]", "result[1].detach()"),
        ("GRU", "result[1]", "result[1].detach()"),
        ("LSTM", "result[1]", "tuple(each.detach() for each in result[1])"),
        ("LSTM", "result[1][0]", "result[1][0].detach()"),
    ],
)
def test_recurrent_state(project, run, layer, kept, mended):
    outcome = fixed(project, run, RECURRENT.format(layer=layer, kept=kept), RULES)
    assert outcome.after == textwrap.dedent(RECURRENT.format(layer=layer, kept=mended)).lstrip("\n")


def test_nested_state_has_no_fix(project, run):
    outcome = fixed(project, run, RECURRENT.format(layer="LSTM", kept="result"), RULES)
    assert (outcome.after, outcome.safety) == (outcome.before, [None])


def test_an_output_of_unknown_form_has_no_fix(project, run):
    faulty = """
        import torch

        def fit(net, loader):
            optimizer = torch.optim.Adam(net.parameters())
            outputs = []
            for batch in loader:
                output = net(**batch)
                optimizer.zero_grad()
                output.loss.backward()
                optimizer.step()
                outputs.append(output)
        """
    outcome = fixed(project, run, faulty, RULES)
    assert (outcome.after, outcome.safety) == (outcome.before, [None])


@pytest.mark.parametrize(
    ("store", "read"),
    [
        ("total += loss", "print(2 ** total)"),
        ("total += loss", "print(1 / total)"),
        ("total += loss", "publish(locals())"),
        ("total += loss", "print(len(total))"),
        ("total += loss", "print(total / extra)"),
        ("total += loss", "print(isinstance(total, torch.Tensor))"),
        ("total += loss; first = total if extra else first", "print(first)"),
        ("kept.append(loss); loss /= 4", "print(kept)"),
        ("kept.append(loss)", "(lambda *each: print(each[0].item()))(*kept)"),
    ],
)
def test_a_tensor_stays_where_a_number_would_act_differently(project, run, store, read):
    outcome = fixed(project, run, training(store, read), RULES)
    mended = outcome.before.replace("+= loss", "+= loss.detach()").replace("d(loss)", "d(loss.detach())")
    assert (outcome.after, outcome.safety) == (mended, ["safe"])


@pytest.mark.parametrize(
    "term",
    [
        "kl = (out.mean() if extra else 0) * 0.1",
        "kl = out.mean() if extra else np.zeros(2).mean()",
        "kl = out.mean() if extra else 0; out.mul(kl)",
        "kl = out.mean() if extra else 0; torch.is_tensor(kl) and kl.item()",
        "kl = 0\n        for _ in extra:\n            kl = out.mean()",
        "terms = {}\n        if extra: terms['kl'] = out.mean()\n        kl = terms.get('kl', 0)",
    ],
)
def test_a_term_that_may_be_a_plain_number_is_tested(project, run, term):
    outcome = fixed(project, run, training(f"{term}\n        total += kl"), RULES)
    mended = {"total += kl": "total += kl.detach() if torch.is_tensor(kl) else kl"}
    assert (outcome.after, outcome.left) == (replaced(outcome.before, mended), [])


@pytest.mark.parametrize(
    ("store", "read"),
    [
        ("out.retain_grad(); kept.append(out)", "publish(kept)"),
        ("kept.append(loss)", "print(kept[0].grad_fn.name())"),
        ("total += loss", "assert total.requires_grad"),
        ("kept.append(out); out.squeeze_()", "print(kept)"),
        ("kept.append(net(-x).mean())", "publish(kept)"),
        ("kept.append(net(-x).mean())", "return kept"),
    ],
)
def test_a_graph_or_a_tensor_that_later_code_may_need_is_left(project, run, store, read):
    outcome = fixed(project, run, training(store, read), RULES)
    assert (outcome.after, outcome.safety) == (outcome.before, [None])


@pytest.mark.parametrize(
    ("store", "mended"),
    [
        ("total += loss; kept.append(total / 2)", "total += loss.item(); kept.append(total / 2)"),
        ("kept.append(loss); total += kept[-1]", "kept.append(loss.item()); total += kept[-1]"),
    ],
)
def test_only_the_first_store_of_a_chain_is_mended(project, run, store, mended):
    outcome = fixed(project, run, training(store), RULES)
    assert (outcome.after, outcome.left) == (training(mended), [])


def test_a_meter_that_is_updated_before_backward_is_mended_at_its_caller(project, run):
    faulty = training("pass", helpers=METER).replace("optimizer.zero_grad()", "meter.update(loss, 8)")
    outcome = fixed(project, run, faulty, RULES)
    assert outcome.after == replaced(outcome.before, {"(loss, 8)": "(loss.detach(), 8)"})


def test_a_statement_that_training_and_validation_share(project, run):
    faulty = """
        import torch

        def fit(net, loaders, criterion, optimizer):
            for phase in ("train", "val"):
                total = 0.0
                for x, y in loaders[phase]:
                    with torch.set_grad_enabled(phase == "train"):
                        loss = criterion(net(x), y)
                    if phase == "train":
                        optimizer.zero_grad()
                        loss.backward()
                        optimizer.step()
                    total += loss * len(x)
                print(total)
        """
    outcome = fixed(project, run, faulty, RULES)
    assert outcome.after == replaced(outcome.before, {"+= loss": "+= loss.detach()"})
    assert outcome.safety == ["safe"]


@pytest.mark.parametrize(
    ("layer", "given", "kept"),
    [
        ("nn.Sequential(nn.Linear(4, 4), nn.GRU(4, 4))", "x", "result"),
        ("torch.hub.load('pytorch/vision', 'fcn_resnet50')", "x", "result"),
        ("nn.GRU(4, 4)", "nn.utils.rnn.pack_sequence(x)", "result[0]"),
    ],
)
def test_a_result_of_pytorch_that_may_be_no_tensor_has_no_fix(project, run, layer, given, kept):
    faulty = f"""
        import torch
        from torch import nn

        net, kept = {layer}, []
        optimizer = torch.optim.Adam(net.parameters())
        for x in batches:
            result = net({given})
            result[1].sum().backward()
            optimizer.step()
            kept.append({kept})
        """
    outcome = fixed(project, run, faulty, RULES)
    assert (outcome.after, outcome.safety) == (outcome.before, [None])


@pytest.mark.parametrize(("reader", "safety"), [("train.total.item()", None), ("train.net", "safe")])
def test_a_total_that_another_file_reads_stays_a_tensor(project, run, reader, safety):
    faulty = """
        import torch

        net, total = torch.nn.Linear(4, 1), 0
        for x in batches:
            loss = net(x).mean()
            loss.backward()
            total += loss
        """
    outcome = fixed(project, run, faulty, RULES, {"report.py": f"import train\n\nprint({reader})\n"})
    assert outcome.safety == [safety]


@pytest.mark.parametrize("descend", ["log.loss.backward()", "loss = log.loss; loss.backward()"])
def test_a_helper_that_keeps_the_loss_for_its_caller_is_mended_inside(project, run, descend):
    faulty = f"""
        import torch

        class Log:
            def __init__(self):
                self.history = []

            def add(self, loss):
                self.history.append(loss)
                self.loss = loss

        net, log = torch.nn.Linear(4, 1), Log()
        for x in batches:
            loss = net(x).mean()
            log.add(loss)
            {descend}
        """
    outcome = fixed(project, run, faulty, RULES)
    mended = {"append(loss)": "append(loss.detach() if torch.is_tensor(loss) else loss)"}
    assert outcome.after == replaced(outcome.before, mended)

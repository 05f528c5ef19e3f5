"""TL518: without a sampler or shards, every rank trains on the same rows."""

from harness import run
from preludes import ONE_OF_TWO_RANKS
from rule_examples import documented


def test_ranks_read_the_same_rows():
    def rows_of(program, rank):
        before = """
    import torch

    torch.save(torch.arange(32.0).reshape(-1, 1).repeat(1, 4) / 32, "x.pt")
    torch.save(torch.zeros(32, 1), "y.pt")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    seen = set()
    torch.nn.modules.module.register_module_forward_pre_hook(
        lambda _, given: seen.update(given[0][:, 0].tolist())
    )
        """
        before += ONE_OF_TWO_RANKS.format(rank=rank)
        return set(run("torch", program, before=before, values=["sorted(seen)"])["sorted(seen)"])

    faulty, mended = documented("TL518")
    assert len(rows_of(faulty, 0) & rows_of(faulty, 1)) == 32
    first, second = rows_of(mended, 0), rows_of(mended, 1)
    assert (len(first & second), len(first | second)) == (0, 32)


def test_seeded_mindspore_processes_read_the_same_rows_unless_sharded():
    def rows(sharding):
        program = f"""
            import mindspore as ms
            import numpy as np

            ms.set_seed(1)
            source = ms.dataset.NumpySlicesDataset(np.arange(32)[:, None], ["x"], {sharding})
            seen = [int(row[0][0]) for row in source.create_tuple_iterator(num_epochs=1, output_numpy=True)]
        """
        return run("mindspore", program, values=["seen"])["seen"]

    first, second = rows(""), rows("")
    assert first == second != sorted(first)
    assert set(rows("num_shards=2, shard_id=0")).isdisjoint(rows("num_shards=2, shard_id=1"))

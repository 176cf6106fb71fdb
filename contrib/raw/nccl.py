"""Two ranks of NCCL, through PyTorch, that share a GPU and pass for two hosts on loopback.

It knows nothing of Weft: NCCL_NET_PLUGIN decides what carries the bytes.

Usage: nccl.py check | nccl.py time SIZE MILLISECONDS
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any


def check(torch: Any, rank: int) -> None:
    ranks = torch.distributed

    def numbers(of: int, count: int, kind: Any) -> Any:
        return ((torch.arange(count, device="cuda") * (of + 2) + of) % 61).to(kind)

    def expect(what: str, found: Any, wanted: Any) -> None:
        if not torch.equal(found, wanted):
            sys.exit(f"rank {rank}: wrong {what} of {found.numel()} {found.dtype}")

    cases = [(torch.float32, count) for count in (1, 1001, 1 << 24)]
    cases += [(kind, 100_001) for kind in (torch.half, torch.bfloat16, torch.int8, torch.int64)]
    for kind, count in cases:
        both = [numbers(of, count, kind) for of in (0, 1)]
        for op, combine in ((ranks.ReduceOp.SUM, torch.add), (ranks.ReduceOp.MAX, torch.maximum)):
            found = both[rank].clone()
            ranks.all_reduce(found, op)
            expect("allreduce", found, combine(*both))
        found = torch.zeros_like(both[0])
        for sender in (0, 1):
            if sender == rank:
                ranks.send(both[rank], 1 - rank)
            else:
                ranks.recv(found, sender)
        expect("message", found, both[1 - rank])
    print(f"rank {rank}: all results are right", flush=True)


def measure(torch: Any, rank: int, size: int, milliseconds: int) -> None:
    ranks = torch.distributed
    data = torch.zeros(size // 4, device="cuda")

    def seconds_each(rounds: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(rounds):
            ranks.all_reduce(data)
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / rounds

    seconds_each(2)
    rounds = torch.tensor([max(5, int(milliseconds / 1e3 / seconds_each(1)))], device="cuda")
    ranks.broadcast(rounds, 0)
    seconds = seconds_each(int(rounds))
    if rank == 0:
        print(json.dumps({"latency_us": seconds * 1e6}), flush=True)


def play(rank: int, store: str, words: list[str]) -> None:
    torch: Any = importlib.import_module("torch")  # By name, so that mypy needs no PyTorch.
    torch.distributed.init_process_group("nccl", f"file://{store}", rank=rank, world_size=2)
    if words == ["check"]:
        check(torch, rank)
    else:
        measure(torch, rank, int(words[1]), int(words[2]))
    torch.cuda.synchronize()
    torch.distributed.destroy_process_group()


def launch() -> int:
    """Ends both ranks as soon as one fails."""
    local = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *sys.argv]
        env = {**os.environ, **local, "WEFT_TCP_INTERFACES": "lo", "PAIR_STORE": f"{folder}/store"}
        ranks = [
            subprocess.Popen(command, env={**env, "PAIR_RANK": rank, "NCCL_HOSTID": f"host{rank}"})
            for rank in "01"
        ]
        while not any(ends := [rank.poll() for rank in ranks]) and None in ends:
            time.sleep(0.05)
        for rank in ranks:
            rank.kill()
            rank.wait()
        return 1 if any(ends) else 0


if __name__ == "__main__":
    if (sys.argv[1:2], len(sys.argv)) not in ((["check"], 2), (["time"], 4)):
        sys.exit(__doc__)
    if "PAIR_RANK" not in os.environ:
        sys.exit(launch())
    play(int(os.environ["PAIR_RANK"]), os.environ["PAIR_STORE"], sys.argv[1:])

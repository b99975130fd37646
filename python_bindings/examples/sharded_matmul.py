"""Shards the rows of a matmul over the ranks of torch.distributed, and checks the gathered result.

    torchrun --nproc-per-node 2 sharded_matmul.py --backend gloo

Each rank takes the GPU `rank % device_count`. With no GPU it uses the CPU, or under SYLVITE_DEVICE=sim the simulator.
"""

import argparse
import os

import torch
import torch.distributed as distributed
from matmul import compile_matmul


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=1024, help="the side of the matrices, a multiple of 8")
    parser.add_argument("--backend", choices=["gloo", "nccl"], default="gloo", help="nccl needs a GPU for each rank")
    options = parser.parse_args()

    distributed.init_process_group(options.backend)
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    is_simulated = os.environ.get("SYLVITE_DEVICE") == "sim"
    device = torch.device("cpu")
    if torch.cuda.is_available() and not is_simulated:
        device = torch.device("cuda", rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
    matmul = compile_matmul("host-cuda" if device.type == "cuda" or is_simulated else "host")

    # Every rank draws the same matrices.
    torch.manual_seed(0)
    a, b = (torch.randn(options.size, options.size).to(device, torch.bfloat16) for _ in range(2))
    share = -(-options.size // ranks)
    rows = a[rank * share : (rank + 1) * share]
    shard = torch.zeros(share, options.size, dtype=torch.bfloat16, device=device)
    matmul(rows, b, shard[: len(rows)])

    if options.backend == "gloo":
        shard = shard.cpu()
    shards = [torch.empty_like(shard) for _ in range(ranks)]
    distributed.all_gather(shards, shard)
    c = torch.cat(shards)[: options.size].to(device)
    torch.testing.assert_close(c.double(), a.double() @ b.double(), rtol=2**-7, atol=1e-2)
    print(
        f"Rank {rank} of {ranks} computed {len(rows)} rows from tensors on {device}, and the product is right.\n",
        end="",
    )
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()

"""`make bench` and `make gpu-check`. Each step runs in a process of its own, and a failure stops only that step."""

import json
import multiprocessing
import os
import re
import signal
import sys
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import click

import harness

# Each step, and its seconds on a GPU, where the whole must fit in eight minutes.
STEPS = {
    "checks": ("device_checks.check", 130),
    "model": ("model_rate.measure", 110),
    "kernels": ("kernel_times.measure", 30),
    "job": ("whole_job.measure", 200),
    "queues": ("whole_job.measure_queues", None),
    "redis_bytes": ("whole_job.measure_memory", None),
}


@click.command()
@click.argument("steps", nargs=-1, type=click.Choice(list(STEPS)))
@click.option("--device", default="cpu", show_default=True)
@click.option("--articles", type=click.Path(exists=True, path_type=Path), default=harness.default_articles)
@click.option("--scale", default=1.0, show_default=True, help="Multiplies the size of every input.")
@click.option("--out", type=click.Path(path_type=Path), default="bench/results", show_default=True)
def main(steps, device, articles, scale, out):
    setup = harness.Setup(device, articles, scale)
    name = re.sub(r"\W+", "-", (harness.gpu_name(setup) or "cpu").lower())
    usual = [step for step, (_, limit) in STEPS.items() if (limit if setup.on_gpu else step != "checks")]
    results = {}
    for step in steps or usual:
        function, limit = STEPS[step]
        began = time.monotonic()
        results[step] = _isolated(function, setup, limit if setup.on_gpu else None)
        click.echo(f"{step} ({time.monotonic() - began:.0f} s): {json.dumps(results[step], ensure_ascii=False)}")
        harness.save(results, setup, out / f"{name}.json")
    if failed := [step for step, result in results.items() if "error" in result]:
        sys.exit(f"Failed: {', '.join(failed)}")


def _isolated(function, setup, limit):
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_step, args=(function, setup, sender))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(limit) else {"error": f"it took over {limit} s"}
    except EOFError:
        return {"error": "it crashed"}
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # With any server or worker that it left.
        process.join()


def _step(function, setup, sender):
    os.setpgid(0, 0)
    module, _, name = function.partition(".")
    try:
        sender.send(getattr(import_module(module), name)(setup))
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        sender.send({"error": repr(error)})


if __name__ == "__main__":
    main()

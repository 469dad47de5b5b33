"""A sweep beside one default job and beside random search, in the same time, from cold caches."""

import argparse
import time

from benchmarks.common import conclude, fresh_stack, hardware, real_data

METRICS = {"groceries": "accuracy", "bccd": "map50"}


def run(name: str, fields: dict) -> tuple[dict, list[dict], float]:
    with fresh_stack(folder := real_data(name)) as stack:
        began = time.monotonic()
        job = stack.finish({"dataset": {"path": str(folder)}, **fields})
        return job, stack.client.trials(job["id"]), (time.monotonic() - began) / 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--only", choices=list(METRICS))
    parser.add_argument("--without", help="sweep, random or defaults")
    options, checks = parser.parse_args(), {}
    search = {"max_minutes": options.minutes, "trials": options.trials}
    ways = {
        "sweep": {"kind": "sweep", "search": search},
        "random": {"kind": "sweep", "search": search | {"sampler": "random", "prune": False}},
        "defaults": {"train": {"max_minutes": options.minutes}},
    }
    ways.pop(options.without, None)
    print(f"On {hardware()}:")
    for name in [options.only] if options.only else METRICS:
        for way, fields in ways.items():
            job, trials, minutes = run(name, fields)
            metric, test = METRICS[name], job["metrics"]["test"]
            low, high = test["intervals"][metric]
            print(
                f"{name}, {way}: {minutes:.1f} min, validation {job['best']['metric']} "
                f"{job['best']['value']:.3f}, test {metric} {test[metric]:.3f} "
                f"({low:.3f} to {high:.3f})",
                flush=True,
            )
            for trial in trials:
                print("  ", *(trial[key] for key in ("status", "value", "seconds", "params")))
            if trials:
                print("   what mattered:", job["sweep"]["importance"], flush=True)
                checks[f"{name}, {way}: the winner is no worse than trial 0"] = (
                    job["best"]["value"] >= trials[0]["value"]
                )
                checks[f"{name}, {way}: it keeps to its budget"] = minutes <= 1.1 * options.minutes
    conclude(checks)


if __name__ == "__main__":
    main()

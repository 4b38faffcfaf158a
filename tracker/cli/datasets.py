"""`tracker datasets`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.shared import Root, Subset, Truth, output, progress_bar, table

datasets = typer.Typer(help="List the benchmarks, check a directory, or download OTB or VOT.")
_CONNECT_TIMEOUT, _READ_TIMEOUT = 15, 60


@datasets.callback(invoke_without_command=True)
def _default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_benchmarks()


@datasets.command("list")
def list_benchmarks() -> None:
    """List the benchmarks that `eval` reads, and where to get each."""
    from tracker.evaluation.datasets.catalog import BENCHMARKS

    rows = table(["Name", "About", "Source"], [])
    for name, info in BENCHMARKS.items():
        rows.add_row(name, info.description, "download" if info.download_format else info.url)
    output.print(rows)
    output.print("\nFor those marked download: tracker datasets download NAME")


@datasets.command()
def check(
    root: Root,
    subset: Subset = None,
    truth: Truth = None,
    decode: Annotated[bool, typer.Option(help="Decode every frame too.")] = True,
) -> None:
    """Say what a directory holds, and name each broken sequence."""
    from tracker.evaluation.datasets.discovery import open_benchmark
    from tracker.evaluation.datasets.sequence import Sequence
    from tracker.evaluation.protocols import list_official_protocols

    def find_error(sequence: Sequence) -> str | None:
        try:
            for _ in sequence.frames.read(range(len(sequence) if decode else 1)):
                pass
        except (ValueError, OSError) as error:
            return f"{sequence.name}: {error}"
        return None

    benchmark = open_benchmark(root, subset=subset, truth=truth)
    sequences, errors = benchmark.sequences, [f"{name}: {reason}" for name, reason in benchmark.errors.items()]
    with ThreadPoolExecutor() as threads, progress_bar() as progress:
        errors += filter(
            None, progress.track(threads.map(find_error, sequences), len(sequences), description="Checking")
        )

    output.print(f"{benchmark.name}: {' and '.join(benchmark.layouts)} layout", soft_wrap=True)
    output.print(f"{benchmark.sequence_count - len(errors)} of {benchmark.sequence_count} sequences are valid")
    output.print(f"{sum(len(sequence) - sequence.first_frame for sequence in sequences):,} frames")
    output.print(f"Protocols: {', '.join(['ope', *list_official_protocols(benchmark)])}")
    if benchmark.subsets:
        output.print(f"Complete subsets: {', '.join(benchmark.subsets)}")
    if errors:
        raise ValueError("\n  ".join(["some sequences are broken:", *errors]))


@datasets.command()
def download(
    name: Annotated[str, typer.Argument(help="A benchmark that `tracker datasets` lists.")],
    directory: Annotated[Path | None, typer.Argument(help="datasets/NAME by default.")] = None,
    url: Annotated[
        list[str] | None, typer.Option(help="A mirror: OTB's directory of zips, or VOT's description.json. Repeatable.")
    ] = None,
) -> None:
    """Download OTB or VOT. Run it again to continue after an interruption."""
    import httpx

    from tracker.evaluation.datasets.download import Downloader

    name, errors = name.lower(), []
    directory = directory or Path("datasets", name)
    timeout = httpx.Timeout(_READ_TIMEOUT, connect=_CONNECT_TIMEOUT)
    with httpx.Client(follow_redirects=True, timeout=timeout) as client, progress_bar() as progress:
        downloader = Downloader(name, directory, url or [], client)
        task = progress.add_task("", total=len(downloader.sequences))
        for sequence in downloader.sequences:
            try:
                downloader.fetch_sequence(
                    sequence, lambda file, size: progress.update(task, description=f"{file} {size / 1e6:,.0f} MB")
                )
            except ConnectionError:
                raise
            except (ValueError, OSError) as error:
                errors.append(f"{sequence.name}: {error}")
            progress.advance(task)
    output.print(
        f"{directory} has {len(downloader.sequences) - len(errors)} of {len(downloader.sequences)} videos.",
        soft_wrap=True,
    )
    if errors:
        raise ValueError("\n  ".join(["some videos are missing; run the command again to continue:", *errors]))

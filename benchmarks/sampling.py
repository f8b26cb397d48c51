"""Exact samples against UniGen and CMSGen; marginals and mixing."""

import isampler
from benchmarks.harness import Settings, print_header, print_row, time_isampler
from benchmarks.kernels import measure_best_seconds, predict_scalar_seconds


def measure_sampling(settings: Settings) -> None:
    print_header("graph", "peer", "its samples / s", "ours, printed, one thread", "ratio")
    for name, peer, peer_sample_count, sample_count in (
        ("grid 6 6", "unigen", 2000, 10**7),
        ("grid 10 10", "unigen", 200, 10**7),
        ("grid 10 10", "cmsgen", 200_000, 10**7),
        ("grid 100 100", "cmsgen", 5000, 100_000),
    ):
        peer_measurement = settings.time_peer(peer, settings.get_graph_path(name), peer_sample_count)
        rate = (
            sample_count
            / time_isampler(
                "sample", settings.get_graph_path(name), "-n", sample_count, "--threads", 1, keep_output=False
            ).seconds
        )
        below, above = ("under ", "over ") if peer_measurement.status else ("", "")
        print_row(
            name,
            peer,
            f"{below}{peer_sample_count / peer_measurement.seconds:,.1f}",
            rate,
            f"{above}{rate * peer_measurement.seconds / peer_sample_count:,.0f}x",
        )
    print_header("graph", "samples", "drawing, s", "printing, s")
    for name, sample_count in (("path 30", 10**6), ("grid 10 10", 10**6), ("grid 100 100", 20_000)):
        print_row(
            name,
            f"{sample_count:,}",
            *_time_drawing_and_printing(
                isampler.Sampler(settings.get_graph_path(name), threads=1), sample_count
            ),
        )


def _time_drawing_and_printing(sampler: isampler.Sampler, sample_count: int) -> tuple[float, float]:
    samples, writer = sampler.draw(sample_count), isampler.SampleWriter(map(str, sampler.graph.get_labels()))
    with open("/dev/null", "wb") as sink:
        return measure_best_seconds(lambda: sampler.draw(sample_count)), measure_best_seconds(
            lambda: sink.writelines(writer.lines(samples))
        )


def measure_analysis(settings: Settings) -> None:
    print_header("command", "graph", "result", "seconds")
    for command, name, keys in (
        ("marginals", "grid 100 100", ("guarantee", "samples")),
        ("mixing", "grid 100 100", ("lower", "upper")),
        ("mixing", "bipartite 30 30", ("lower", "upper")),
        ("mixing --coupling", "gnp 1000 0", ("upper",)),
        ("mixing --exact", "cycle 17", ("states", "upper")),
        ("mixing --exact --fugacity 1000", "cycle 18", ("states", "lower", "upper")),
        ("mixing --exact", "bipartite 12 10", ("states", "upper")),
        ("mixing --exact", "cycle 29", ("states", "spectral_gap")),
    ):
        measurement = time_isampler(*command.split(), settings.get_graph_path(name), "--seed", 1, "--json")
        print_row(command, name, ", ".join(f"{key} {measurement.json[key]}" for key in keys), measurement)
    scalar_seconds = predict_scalar_seconds(100, 1e9)
    print(f"\nThe scalar chain needs {scalar_seconds:.1f} s for 1e9 steps on the 100×100 grid.")

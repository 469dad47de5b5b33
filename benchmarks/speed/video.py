"""The memory that a prediction job takes for a video of ten minutes, beside one of a minute."""

from benchmarks.common import conclude, hardware, peak_memory
from testkit.deployments import deployed
from testkit.drawn_videos import draw_video
from testkit.environment import scratch
from testkit.tiny_jobs import tiny_spec

# What the allocator's own drift can account for.
SLACK = 1.03


def main() -> None:
    with scratch() as data, deployed("embedded", data, workers=1) as at:
        at.wait(at.submit(tiny_spec("detection", data, 10) | {"name": "boxes"}))
        peaks, frames = {}, {}
        for minutes in (1, 10):
            clip = draw_video(data / f"{minutes}.mp4", 60 * minutes, size=(640, 360))
            spec = {"kind": "predict", "model": "boxes", "frames_per_second": 5, "draw": True}
            with peak_memory(at.runners, every=1) as peak:
                job = at.wait(at.submit(spec | {"dataset": {"path": str(clip)}}))
            peaks[minutes], frames[minutes] = peak[0] / 1e6, job["output"]["frames"]
    print(f"On {hardware()}, by minutes: {frames} frames, and at most {peaks} MB")
    conclude(
        {
            "every chosen frame is answered": frames == {1: 300, 10: 3000},
            "ten minutes take no more memory than one": peaks[10] <= SLACK * peaks[1],
        }
    )


if __name__ == "__main__":
    main()

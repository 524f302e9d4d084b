"""Decodes a clip and a tone with each of vLLM's decoders, and writes where its caches go."""

import json
import os
import subprocess
from pathlib import Path

from vllm.multimodal.media import audio
from vllm.multimodal.video import VideoBackend

SOURCES = {"clip.mp4": "testsrc=duration=1:size=64x48:rate=8", "tone.mp3": "sine=duration=1"}

for cache in (".cache/huggingface", ".cache/vllm", ".config/vllm", ".triton", ".nv"):
    (Path.home() / cache).mkdir(parents=True)
os.chdir(Path.home())
for name, source in SOURCES.items():
    subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", source, name], check=True)

clip = Path("clip.mp4").read_bytes()
frames = {
    name: VideoBackend.load_bytes(clip, backend=name)[0].shape for name in ("opencv", "torchcodec")
}
seconds = {}
for name in ("pyav", "soundfile", "torchcodec"):
    samples, rate = getattr(audio, f"load_audio_{name}")("tone.mp3", sr=16000)
    seconds[name] = round(len(samples) / rate)
print(json.dumps({"frames": frames, "seconds": seconds}))

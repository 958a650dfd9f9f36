"""An encoder as 3D-Speaker runs it: torchaudio's filterbanks less their mean, a clip at a time.

python torch_encoder.py NETWORK.pt SOURCE EMBEDDINGS.npy
"""

import sys

import numpy as np
import torch
from torchaudio.compliance.kaldi import fbank

from kowairo.corpus import read_source, stream

network, source, output = sys.argv[1:]
model, embeddings = torch.jit.load(network).eval(), []
with torch.inference_mode():
    for piece in stream(read_source(source), 16000):
        frames = fbank(torch.from_numpy(piece.samples)[None], num_mel_bins=80, dither=0)
        embeddings.append(torch.nn.functional.normalize(model((frames - frames.mean(0))[None]))[0])
np.save(output, torch.stack(embeddings).numpy())

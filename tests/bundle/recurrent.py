"""nn.LSTM and nn.GRU on the device, with their gradients, against the CPU."""

import copy
import itertools

import torch
from torch import nn

import tarry


def results(layers, x, lengths):
    x = x.clone().requires_grad_()
    if lengths:
        output = layers(nn.utils.rnn.pack_padded_sequence(x, lengths))[0].data
    else:
        output = layers(x)[0]
    return [output, *torch.autograd.grad(output.square().sum(), [x, *layers.parameters()])]


tarry.set_fallback_allowed(False)
torch.manual_seed(0)
for kind, lengths in itertools.product([nn.LSTM, nn.GRU], [None, [6, 4, 1]]):
    eager = kind(10, 24, num_layers=2, bidirectional=True)
    given = torch.randn(6, 3, 10)
    ours = results(copy.deepcopy(eager).to("tarry"), given.to("tarry"), lengths)
    torch.testing.assert_close(ours, results(eager, given, lengths), check_device=False)
print("They agree with the CPU.")

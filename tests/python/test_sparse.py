"""Sparse gradients and sparse matmuls."""

import pytest
import torch
from conftest import assert_as_eager
from torch import nn

OPTIMIZERS = [
    lambda weights: torch.optim.SGD(weights, lr=0.1),
    lambda weights: torch.optim.SGD(weights, lr=0.1, momentum=0.9),
    lambda weights: torch.optim.SparseAdam(weights, lr=0.1),
    lambda weights: torch.optim.Adagrad(weights, lr=0.1),
]


@pytest.mark.parametrize("make", OPTIMIZERS, ids=["sgd", "momentum", "sparse_adam", "adagrad"])
def test_an_embedding_with_sparse_gradients_trains(make):
    def program(device):
        table = nn.Embedding(9, 4, sparse=True).to(device)
        optimizer = make(table.parameters())
        for _ in range(3):
            optimizer.zero_grad()
            for _ in range(2):
                table(torch.randint(7, (2, 3)).to(device)).square().sum().backward()
            optimizer.step()
        assert table.weight.grad.is_sparse
        return (
            table.weight.detach(),
            table.weight.grad.to_dense(),
            table.weight.grad.coalesce().cpu(),
        )

    assert_as_eager(program)


def test_an_embedding_bag_has_sparse_gradients():
    def program(device):
        bag = nn.EmbeddingBag(5, 2, sparse=True, padding_idx=0).to(device)
        bag(*(torch.tensor(each).to(device) for each in ([1, 2, 2, 0], [0, 2]))).sum().backward()
        return bag.weight.grad.is_sparse, bag.weight.grad.to_dense()

    assert_as_eager(program)


def matrix(device):
    indices = torch.tensor([[2, 0, 2, 1], [3, 1, 3, 0]])
    return torch.sparse_coo_tensor(indices, torch.randn(4), (3, 5), check_invariants=True).to(
        device
    )


def test_a_sparse_matmul_and_its_gradients():
    def program(device):
        a = matrix(device).coalesce().requires_grad_()
        b = torch.randn(5, 2).to(device).requires_grad_()
        y = torch.sparse.mm(a, b)
        y.square().sum().backward()
        return y, a.grad.to_dense(), b.grad, a.indices(), y.T @ a.detach()

    assert_as_eager(program)


def test_what_does_not_fit_is_refused():
    a = matrix("tarry")
    with pytest.raises(RuntimeError, match="cannot multiply"):
        torch.sparse.mm(a, torch.ones(4, 2, device="tarry"))
    with pytest.raises(NotImplementedError, match="only by a number"):
        a * a
    with pytest.raises(NotImplementedError):
        a.sin()

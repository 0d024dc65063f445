"""Pinned memory is the driver's on a GPU, and follows PyTorch's rules on any device."""

import ctypes

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from tarry import _bridge

on_gpu = pytest.mark.skipif(_bridge.device_name() == "cpu", reason="only a GPU has locked pages")


@on_gpu
def test_pinned_memory_is_known_to_the_driver():
    def is_page_locked(tensor):
        flags = ctypes.c_uint()
        driver = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert driver.cuCtxPushCurrent_v2(context) == 0
        status = driver.cuMemHostGetFlags(ctypes.byref(flags), ctypes.c_void_p(tensor.data_ptr()))
        assert driver.cuCtxPopCurrent_v2(None) == 0
        return status == 0

    plain = torch.arange(6.0)
    assert is_page_locked(plain.pin_memory())
    assert is_page_locked(torch.empty(6, pin_memory=True))
    assert not is_page_locked(plain)


@on_gpu
def test_only_a_copy_that_does_not_block_holds_its_source():
    def address_after_copy(non_blocking):
        pinned = torch.ones(7777).pin_memory()
        pinned.to("tarry", non_blocking=non_blocking)
        return pinned.data_ptr()

    assert address_after_copy(False) == address_after_copy(True) != address_after_copy(False)


def test_a_blocking_copy_is_done_with_its_source():
    pinned = torch.ones(5).pin_memory()
    copied = pinned.to("tarry")
    pinned.fill_(2)
    assert copied.tolist() == [1] * 5


def test_a_source_may_be_dropped_during_a_copy_that_does_not_block():
    copies = [torch.full((5,), n).pin_memory().to("tarry", non_blocking=True) for n in range(9)]
    assert [copied.tolist() for copied in copies] == [[n] * 5 for n in range(9)]


def test_a_source_may_be_refilled_after_its_event():
    pinned = torch.empty(5, pin_memory=True)
    copies = []
    for n in range(4):
        copies.append(pinned.fill_(n).to("tarry", non_blocking=True))
        event = torch.Event("tarry")
        event.record()
        event.synchronize()
    assert [copied.tolist() for copied in copies] == [[n] * 5 for n in range(4)]


def test_views_of_pinned_memory_arrive_whole():
    pinned = torch.arange(12.0).view(3, 4).pin_memory()
    for view in (pinned[1:], pinned.t(), pinned[:, ::2], pinned[1, 2], pinned[:0]):
        assert view.to("tarry", non_blocking=True).tolist() == view.tolist()


def test_a_loader_pins_on_its_own_thread():
    loader = DataLoader(TensorDataset(torch.arange(40.0)), 4, num_workers=1, pin_memory=True)
    total = torch.zeros((), device="tarry")
    for (batch,) in loader:
        assert batch.is_pinned()
        total += batch.to("tarry", non_blocking=True).sum()
    assert total.item() == 780

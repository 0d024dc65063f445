"""Lightning's stock trainer on the device."""

import lightning
import pytest
import torch
from conftest import assert_close

import tarry


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
        self.seen = set()

    def training_step(self, batch):
        y = self.layer(batch)
        self.seen.add((y.device.type, y.dtype))
        loss = (y - batch.sum(1, keepdim=True)).square().mean()
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=0.1)


def fit(folder, epochs, resumed=None, **options):
    torch.manual_seed(0)
    model, data = Regression(), torch.utils.data.DataLoader(torch.randn(32, 4), batch_size=8)
    trainer = lightning.Trainer(
        default_root_dir=folder, max_epochs=epochs, enable_progress_bar=False, **options
    )
    trainer.fit(model, data, ckpt_path=resumed)
    return model, trainer.checkpoint_callback.best_model_path


def test_it_trains_and_resumes_as_on_the_cpu(tmp_path):
    _, checkpoint = fit(tmp_path, 1, accelerator="tarry")
    model, _ = fit(tmp_path, 3, checkpoint, accelerator="tarry")
    assert model.seen == {("tarry", torch.float32)}
    assert_close(model.state_dict(), fit(tmp_path, 3, accelerator="cpu")[0].state_dict())
    assert tarry.metrics.executed_fallback_ops() == []


@pytest.mark.parametrize(
    ("precision", "dtype"), [("bf16-mixed", torch.bfloat16), ("16-mixed", torch.float16)]
)
def test_mixed_precision(precision, dtype, tmp_path):
    assert fit(tmp_path, 1, precision=precision)[0].seen == {("tarry", dtype)}

import subprocess
import sys
from importlib.util import find_spec

import httpx
import pytest
import torch
from safetensors.torch import save_file

from tracker import Config, Tracker
from tracker.core.features.backbone import load_backbone

# timm imports torchvision, which this model does not use, and which may not suit the installed torch.
TIMM = """
import sys, unittest.mock, torch
from safetensors.torch import save_file
for part in ["", *".transforms .transforms.functional .datasets .ops.misc .models.feature_extraction".split()]:
    sys.modules["torchvision" + part] = unittest.mock.MagicMock(FrozenBatchNorm2d=type("Frozen", (), {}))
import timm
torch.manual_seed(0)
model, pixels = timm.create_model("mobilenetv3_large_100"), torch.rand(2, 3, 64, 96)
for norm in model.modules():
    if isinstance(norm, torch.nn.BatchNorm2d):
        for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            values.data += torch.rand_like(values) * 0.2
mean, deviation = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
features = model.eval().blocks[:5](model.bn1(model.conv_stem((pixels.flip(1) - mean) / deviation)))
save_file(model.state_dict(), sys.argv[1] + "/model.safetensors")
torch.save((pixels, features.detach()), sys.argv[1] + "/answer.pt")
"""


@pytest.mark.skipif(not find_spec("timm"), reason="needs timm")
def test_it_equals_timms_model(tmp_path):
    subprocess.run([sys.executable, "-c", TIMM, tmp_path], check=True)
    pixels, expected = torch.load(tmp_path / "answer.pt")
    found = load_backbone(str(tmp_path), torch.device("cpu"))(pixels)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def test_bad_weights_are_named(tmp_path, monkeypatch):
    def refused(weights, message):
        with pytest.raises(ValueError, match=message):
            Tracker(Config.preset("deep", weights=str(weights)), "cpu")

    refused(tmp_path, "holds no model.safetensors")
    save_file({"other": torch.ones(1)}, tmp_path / "model.safetensors")
    refused(tmp_path, "does not hold timm's MobileNetV3")
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    refused(tmp_path, "does not hold timm's MobileNetV3")
    refused(tmp_path / "missing", "is no directory and could not be downloaded")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    refused("some/model", "the `deep` extra")


def test_a_dropped_download_is_a_plain_error_and_the_revision_is_pinned(monkeypatch):
    hub = pytest.importorskip("huggingface_hub")

    def drop_connection(name, file, revision):
        raise httpx.RemoteProtocolError(f"peer closed connection during {revision}")

    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(hub, "hf_hub_download", drop_connection)
    with pytest.raises(ValueError, match=r"could not be downloaded: peer closed connection during [0-9a-f]{40}"):
        load_backbone.__wrapped__(Config().weights, torch.device("cpu"))

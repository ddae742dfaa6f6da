"""What byzlab's rounds are timed against. Each function returns one that plays a round."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import nn
from torch.nn import functional

from byzlab.data.federated import FederatedData


def byzfl_round(n: int, f: int, model: str, data_dir: Path, device: str) -> Callable[[], None]:
    """ByzFL's distributed SGD, with the data pipeline that its own benchmark sets up."""
    import byzfl
    from byzfl.benchmark.train import transforms_mnist
    from torch.utils.data import DataLoader, Subset
    from torchvision.datasets import MNIST
    from torchvision.datasets.utils import extract_archive

    with TemporaryDirectory() as root:  # torchvision reads unpacked files only
        raw = Path(root, "MNIST", "raw")
        raw.mkdir(parents=True)
        for packed in (data_dir / "MNIST" / "raw").glob("*.gz"):
            extract_archive(packed, raw)
        mnist = MNIST(root, transform=transforms_mnist)
    split = {"data_distribution_name": "iid", "distribution_parameter": 1.0, "nb_honest": n - f}
    data = {"data_loader": Subset(mnist, list(range(len(mnist)))), "batch_size": 25}
    shared = {
        "model_name": model,
        "device": device,
        "optimizer_name": "SGD",
        "learning_rate": 0.1,
        "weight_decay": 0.0,
        "milestones": [],
        "learning_rate_decay": 1.0,
    }
    local = {"loss_name": "NLLLoss", "LabelFlipping": False, "momentum": 0.9, "nb_labels": 10}
    clients = [
        byzfl.Client(shared | local | {"training_dataloader": x, "store_per_client_metrics": False})
        for x in byzfl.DataDistributor(split | data).split_data()
    ]
    defence = {
        "aggregator_info": {"name": "TrMean", "parameters": {"f": f}},
        "pre_agg_list": [{"name": "NNM", "parameters": {"f": f}}],
    }
    server = byzfl.Server(shared | defence | {"test_loader": DataLoader(mnist)})
    attacker = byzfl.ByzantineClient({"name": "ALittleIsEnough", "f": f, "parameters": {}})

    def play() -> None:
        state = server.get_dict_parameters()
        for client in clients:
            client.set_model_state(state)
            client.compute_gradients()
        honest = [client.get_flat_gradients_with_momentum() for client in clients]
        server.update_model_with_gradients(honest + attacker.apply_attack(honest))

    return play


def plain_loop_round(data: FederatedData) -> Callable[[], None]:
    """MUD-HoG's MNIST training as one writes it in PyTorch, on tensors in memory. No defence."""
    train = data.dataset.train
    device = train.inputs.device

    def network() -> nn.Module:
        return nn.Sequential(
            *(nn.Conv2d(1, 6, 3), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(6, 16, 3), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(576, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU()),
            nn.Linear(84, 10),
        ).to(device)

    server, models = network(), [network() for _ in data.shards]
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.5) for model in models]
    shards = [train.take(shard) for shard in data.shards]

    def play() -> None:
        for model, optimizer, shard in zip(models, optimizers, shards, strict=True):
            model.load_state_dict(server.state_dict())
            for _ in range(4):
                order = torch.randperm(len(shard), device=device)
                for batch in order[: len(shard) // 128 * 128].split(128):
                    optimizer.zero_grad()
                    loss = functional.cross_entropy(model(shard.inputs[batch]), shard.labels[batch])
                    loss.backward()
                    optimizer.step()
        states = [model.state_dict() for model in models]
        server.load_state_dict({k: torch.stack([s[k] for s in states]).mean(0) for k in states[0]})

    return play

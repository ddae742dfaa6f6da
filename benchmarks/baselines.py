"""What byzlab's rounds are timed against. Each function returns one that plays a round."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import nn
from torch.nn import functional

from byzlab.engines.dropout import KeyedDropout
from byzlab.runs.simulation import Simulation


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


def plain_loop_round(simulation: Simulation) -> Callable[[], None]:
    """FedAvg of the run's model and local settings, as one writes it in PyTorch. No defence."""
    workload, server = simulation.workload, simulation.model()
    local, train, model = workload.local, workload.data.dataset.train, deepcopy(server).train()
    names = [name for name, p in model.named_parameters() if p.requires_grad]
    names += workload.layout.buffer_names
    shards = [torch.as_tensor(shard) for shard in workload.data.shards]

    def play() -> None:
        totals = {name: torch.zeros_like(server.state_dict()[name]).float() for name in names}
        for shard in shards:
            model.load_state_dict(server.state_dict())
            optimizer = torch.optim.SGD(model.parameters(), local.lr, local.momentum)
            work = workload.default_instruction.work(len(shard), local.drop_last)
            for _ in range(work.epochs):
                order = shard[torch.randperm(len(shard))]
                for samples in order.split(work.batch_size)[: work.batches]:
                    batch = train.take(samples.numpy())
                    optimizer.zero_grad()
                    functional.cross_entropy(model(batch.inputs), batch.labels).backward()
                    optimizer.step()
            trained = model.state_dict()
            for name, total in totals.items():
                total += trained[name] / len(shards)
        server.load_state_dict(totals, strict=False)

    return play


def plain_evaluation(simulation: Simulation) -> Callable[[], None]:
    model, test = simulation.model().eval(), simulation.workload.data.dataset.test

    @torch.no_grad()
    def evaluate() -> None:
        for inputs, labels in zip(test.inputs.split(256), test.labels.split(256), strict=True):
            outputs = model(inputs)
            functional.cross_entropy(outputs, labels), (outputs.argmax(dim=1) == labels).sum()

    return evaluate


def bare_round(simulation: Simulation) -> Callable[[], None]:
    """The arithmetic alone of the default run: an MLP on all clients at once, a mean and a test."""
    workload, data = simulation.workload, simulation.workload.data.dataset
    layers = list(workload.layout.unflatten(simulation.server.model.weights.clone()).values())
    least = min(map(len, workload.data.shards))
    shards = torch.stack([torch.as_tensor(shard[:least]) for shard in workload.data.shards])
    inputs, tests = data.train.inputs.flatten(1), data.test.inputs.flatten(1)

    def play() -> None:
        own = [layer.expand(len(shards), *layer.shape).clone().requires_grad_() for layer in layers]
        for batch in shards[:, torch.randperm(least)].split(workload.local.batch_size, dim=1):
            hidden = torch.baddbmm(own[1][:, None], inputs[batch], own[0].mT).relu()
            logits = torch.baddbmm(own[3][:, None], hidden, own[2].mT).flatten(0, 1)
            loss = functional.cross_entropy(logits, data.train.labels[batch].flatten())
            slopes = torch.autograd.grad(loss * len(shards), own)
            with torch.no_grad():
                for weights, slope in zip(own, slopes, strict=True):
                    weights.sub_(slope, alpha=workload.local.lr)
        layers[:] = [weights.detach().mean(dim=0) for weights in own]
        logits = functional.linear(functional.linear(tests, *layers[:2]).relu(), *layers[2:])
        functional.cross_entropy(logits, data.test.labels).item()
        (logits.argmax(dim=1) == data.test.labels).sum().item()

    return play


def pfl_round(simulation: Simulation) -> Callable[[], None]:
    """One central iteration of pfl-research's FedAvg, on the run's model and clients."""
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.data import FederatedDataset, get_user_sampler
    from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
    from pfl.model.pytorch import PyTorchModel

    workload, local = simulation.workload, simulation.settings.local
    network = _with_torchs_dropout(simulation.model())
    network.loss = lambda inputs, labels: functional.cross_entropy(network.train()(inputs), labels)
    network.metrics = lambda inputs, labels: {}  # so that it only trains
    model = PyTorchModel(network, torch.optim.SGD, torch.optim.SGD(network.parameters(), 1.0))
    splits = map(workload.data.dataset.train.take, workload.data.shards)
    users = {user: [split.inputs, split.labels] for user, split in enumerate(splits)}
    data = FederatedDataset.from_slices(users, get_user_sampler("random", list(users)))
    settings = (
        NNAlgorithmParams(1, 10**6, simulation.settings.per_round, 0),
        SimulatedBackend(data, data),
        model,
        NNTrainHyperParams(
            local_num_epochs=1, local_learning_rate=local.lr, local_batch_size=local.batch_size
        ),
        NNEvalHyperParams(local_batch_size=None),
    )
    return lambda: FederatedAveraging().run(*settings, send_metrics_to_platform=False)


def opacus_round(simulation: Simulation, mode: str) -> Callable[[], None]:
    """As many steps of DP-SGD as the run's round has, in one of Opacus's `grad_sample_mode`s."""
    from opacus import PrivacyEngine
    from torch.utils.data import DataLoader, TensorDataset

    local, data = simulation.settings.local, simulation.workload.data
    shard, model = data.dataset.train.take(data.shards[0]), simulation.model().train()
    made = PrivacyEngine(accountant="rdp").make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), local.lr),
        criterion=(criterion := nn.CrossEntropyLoss()),
        data_loader=DataLoader(TensorDataset(shard.inputs, shard.labels), local.batch_size),
        noise_multiplier=1.0,
        max_grad_norm=1.0,
        grad_sample_mode=mode,
        poisson_sampling=False,
    )
    model, optimizer, criterion = *made[:2], made[2] if mode == "ghost" else criterion

    def play() -> None:
        for _ in range(data.num_clients * local.steps):
            batch = torch.randint(len(shard), (local.batch_size,))
            optimizer.zero_grad()
            criterion(model(shard.inputs[batch]), shard.labels[batch]).backward()
            optimizer.step()

    return play


def _with_torchs_dropout(model: nn.Sequential) -> nn.Module:
    layers = (nn.Dropout(layer.p) if isinstance(layer, KeyedDropout) else layer for layer in model)
    return nn.Sequential(*layers)

"""`python -m byzlab.worker`: host some clients for a server that runs with `transport=grpc`."""

import argparse
import json
import logging
import os
import re
import sys
import threading
from pathlib import Path
from typing import Any

from byzlab.config.components import call, parameters_of
from byzlab.config.composition import Config, compose_config
from byzlab.config.own_code import admit_modules
from byzlab.errors import InputError

_MOST_CLIENTS = 10**7


def main() -> None:
    arguments = _parser().parse_intermixed_args()
    logging.basicConfig(format="%(message)s")
    try:
        if arguments.spawned:
            _serve(**_orders_from_server())
        else:
            logging.getLogger("byzlab").setLevel(logging.INFO)
            admit_modules(Path.cwd())
            _serve(
                compose_config(["transport=grpc", *arguments.overrides], arguments.config_dir),
                clients=arguments.clients,
                count=arguments.count,
                own_data=arguments.own_data,
                listen=arguments.listen,
            )
            print("the run has finished")
    except InputError as error:
        print("error:", *str(error).split(), file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m byzlab.worker", description="Host clients for a server with transport=grpc."
    )
    parser.add_argument("overrides", nargs="*", help="the server's own, with transport.address")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--clients", type=_ids, default=[], help="the ids to host, such as 0-9,12")
    which.add_argument("--count", type=_count, default=1, help="or this many free ones (default 1)")
    parser.add_argument(
        "--own-data", action="store_true", help="give all of this dataset to these clients"
    )
    parser.add_argument("--listen", metavar="HOST:PORT", help="where peers send secret shares")
    parser.add_argument("--config-dir", help="a folder of your own options")
    parser.add_argument("--spawned", action="store_true", help=argparse.SUPPRESS)
    return parser


def _ids(text: str) -> list[int]:
    ids: set[int] = set()
    for part in text.replace(" ", "").split(","):
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", part)
        if match is None or not int(match[1]) <= int(match[2] or match[1]) < _MOST_CLIENTS:
            raise argparse.ArgumentTypeError(f"'{part}' is no id or range of ids, like 7 or 0-9")
        ids.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(ids)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1")
    return int(text)


def _orders_from_server() -> dict[str, Any]:
    orders: dict[str, Any] = json.loads(sys.stdin.readline())

    def exit_with_the_server() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=exit_with_the_server, daemon=True).start()
    return orders | {"token": bytes.fromhex(orders["token"])}


def _serve(config: Config, **options: Any) -> None:
    # Imported late: --help needs no torch, and the settings say if grpcio is missing.
    from byzlab.network.settings import NetworkSettings

    if config["transport"].get("name") != "grpc":
        raise InputError("a worker needs transport=grpc")
    network = call(NetworkSettings, parameters_of(config["transport"]), "transport")
    from byzlab.runs.grpc_worker import Worker

    Worker(config, network, **options).serve()


if __name__ == "__main__":
    main()

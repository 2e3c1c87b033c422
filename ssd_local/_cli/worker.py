import ipaddress
import os
import signal

import click

from .._options import Loading
from .exposure import refuse_beyond_loopback
from .help import EachFlagOnce
from .options import INTERRUPTED, as_usage_error

_USUAL_PORT = 50052  # as for llama.cpp's own server


@click.command(cls=EachFlagOnce, short_help="Offer this machine's devices to another.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=_USUAL_PORT,
    show_default=True,
    help="0 takes any free one.",
)
@click.option("--insecure", is_flag=True, help="Listen beyond the loopback address.")
@click.option(
    "--device",
    default="auto",
    help="What to offer: cpu, or names such as CUDA0,CUDA1.  [default: every GPU, or else the CPU]",
)
@click.option("-t", "--threads", type=click.IntRange(1), help="CPU threads.  [default: one a core]")
def worker(host: str, port: int, insecure: bool, device: str, threads: int | None) -> None:
    """Offer this machine's devices to another's --rpc, one engine at a time.

    The protocol has no authentication and no encryption: whoever can reach the port can run code
    on this machine. Keep it on the loopback address, and reach it through an SSH tunnel.
    """
    with as_usage_error():
        request = Loading(device=device).device_request("target")
    if not host:
        raise click.UsageError("--host is empty; give an address, or leave it out")
    if not insecure:
        refuse_beyond_loopback(host, "run code on this machine", "use an SSH tunnel instead")

    from .._devices.hardware import Hardware, local_cpu
    from .._devices.workers import serve

    hardware = Hardware([request])
    offered = [d for d in hardware.machine.devices if d.automatic or request.devices]
    devices = [hardware.handle(d) for d in offered] or [local_cpu()]

    def announce(address: str, port: int) -> None:
        reach = (
            "any program on this machine"
            if ipaddress.ip_address(address).is_loopback
            else "ANYONE ON THE NETWORK"
        )
        click.echo(f"There is no authentication: {reach} can run code through this port.", err=True)
        click.echo(f"Offering {', '.join(d.name for d in devices)} at {address}:{port}")

    # llama.cpp's server cannot be stopped, and must not be computing while Python shuts down.
    signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    serve(host, port, devices, hardware.machine.cores.threads(threads), announce)

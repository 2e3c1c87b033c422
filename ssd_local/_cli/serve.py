import ipaddress
import logging
import math
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from .._errors import Error
from .._options import Loading, Sampling
from .exposure import refuse_beyond_loopback
from .flags import BESIDE_THE_MODEL, DRAFT, MODELS, NO_HISTORY, SERVING, flags_for, with_flags
from .help import ManyFlags
from .serving import Serving

_BODY_BYTES_WITH_FILES = 32 << 20
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\s]+")
_DEFAULTS_FOR_REQUESTS = [
    name for name in Sampling.declared if name not in ("json_schema", "grammar")
]


@click.command(
    cls=ManyFlags,
    epilog="Example: ssd-local serve -m model.gguf -c 32768",
    context_settings={"show_default": True},
)
@click.option(
    "--models-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Offer every model in this folder and those within it.",
)
@click.option(
    "--keep-alive",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="Unload a model that has been idle this long.  [default: never]",
)
@click.option(
    "--max-models",
    type=click.IntRange(1),
    help="Most models loaded at once.  [default: as many as fit]",
)
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, help="0 takes a free one.")
@click.option(
    "--api-key", envvar="SSD_LOCAL_API_KEY", show_envvar=True, help="Clients must send this key."
)
@click.option("--insecure", is_flag=True, help="Listen beyond the loopback address with no key.")
@click.option(
    "--allow-origin",
    "origins",
    multiple=True,
    help="A site whose pages may call the server, as http://localhost:3000. Repeatable.",
)
@click.option(
    "--allow-host",
    "hosts",
    multiple=True,
    help="A name, beside localhost, by which clients reach the server. Repeatable.",
)
@click.option(
    "--max-queue", type=click.IntRange(0), default=16, help="Requests that may wait for a model."
)
@click.option(
    "--max-body-bytes",
    type=click.IntRange(1),
    default=2 << 20,
    help="The largest request. Unless it is given, pictures and files may take 32 MiB.",
)
@with_flags(*flags_for(Loading().updated(SERVING), SERVING))
@with_flags(
    NO_HISTORY, DRAFT, MODELS, *BESIDE_THE_MODEL, *flags_for(Sampling(), _DEFAULTS_FOR_REQUESTS)
)
def serve(
    models: tuple[str, ...],
    models_dir: Path | None,
    keep_alive: float | None,
    max_models: int | None,
    host: str,
    port: int,
    api_key: str | None,
    insecure: bool,
    origins: tuple[str, ...],
    hosts: tuple[str, ...],
    max_queue: int,
    max_body_bytes: int,
    **options: Any,
) -> None:
    """Offer OpenAI's and Anthropic's HTTP APIs, and a chat page.

    The sampling flags are defaults for requests. A model may also be an embedder or a reranker.
    """
    origins = tuple(origin.lower().rstrip("/") for origin in origins)
    for origin in origins:
        if not _ORIGIN.fullmatch(origin):
            raise click.UsageError(f"--allow-origin takes SCHEME://HOST[:PORT], not {origin!r}")
    if keep_alive is not None and not math.isfinite(keep_alive):
        raise click.UsageError("--keep-alive takes a number of seconds; for no limit, leave it out")
    if api_key is not None and not re.fullmatch(r"[!-~]+", api_key):
        raise click.UsageError("--api-key takes ASCII letters, digits and signs, with no spaces")
    if api_key is None and not insecure:
        refuse_beyond_loopback(host, "use the model", "set --api-key")
    source_of = click.get_current_context().get_parameter_source
    given = [name for name in options if source_of(name) is ParameterSource.COMMANDLINE]
    options |= {name: value for name, value in SERVING.items() if options[name] is None}
    serving = Serving(models, models_dir, options, given)

    try:
        from .._server.access import Access
        from .._server.listening import listen, run, url_of
        from .._server.service import Limits, Service
    except ImportError as error:
        raise Error(
            f"The server needs its extra ({error}). Run: pip install 'ssd-local[server]'"
        ) from error

    with listen(host, port) as listener, closing(serving.open_pool(max_models, keep_alive)) as pool:
        if api_key is None and not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            click.echo("Anyone who can reach this address can use it; set --api-key.", err=True)
        url = url_of(listener)
        click.echo(f"Chat in a browser at {url}/\nListening on {url}/v1", err=True)
        logging.getLogger("ssd_local").setLevel(logging.WARNING)
        logging.getLogger("ssd_local.server").setLevel(logging.INFO)
        is_given = source_of("max_body_bytes") is not ParameterSource.DEFAULT
        with_files = max_body_bytes if is_given else _BODY_BYTES_WITH_FILES
        takes_pictures = any(slot.model.projector for slot in pool.slots.values())
        limits = Limits(max_queue, with_files if takes_pictures else max_body_bytes, with_files)
        names = {name.lower().partition(":")[0] for name in (host, *hosts)}
        run(listener, Service(pool, serving.call_options, limits), Access(names, origins, api_key))

"""Help in groups, and hints for flags that are repeated or belong to other programs."""

from collections import Counter

import click

from .._options import Chat, Loading, Sampling, Speculation

_EVERYDAY = ("model", "draft", "ctx_size", "max_tokens", "temperature", "seed", "think")
_GROUPS = {
    "Sampling": {*Sampling.declared},
    "Chat templates and thinking": {*Chat.declared, "chat_template", "template_option"},
    "Loading and devices": {*Loading.declared},
    "Speculation, which tunes itself": {*Speculation.declared},
}
# llama.cpp's. Click would read -ngl as -n gl.
_OTHER_FLAGS = {
    "--gpu-layers": ("-ngl", "--n-gpu-layers"),
    "--draft-gpu-layers": ("-ngld", "--n-gpu-layers-draft", "--gpu-layers-draft"),
    "--draft": ("-md", "--model-draft"),
    "--model": ("-hf", "--hf-repo"),
    "--max-tokens": ("--n-predict", "--predict"),
    "--parallel": ("-np",),
    "--system": ("-sys", "--system-prompt"),
    "--cache-type": ("-ctk", "-ctv", "--cache-type-k", "--cache-type-v"),
    "--cpu-experts": ("-cmoe", "-ncmoe", "--cpu-moe", "--n-cpu-moe"),
    "--temp": ("--temperature",),
}


class EachFlagOnce(click.Command):
    """Click would let a flag's last value replace the earlier ones."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for flag, times in Counter(given).items():
            if times > 1 and not flag.multiple and not ctx.resilient_parsing:
                names = " / ".join([*flag.opts, *flag.secondary_opts])
                raise click.UsageError(f"{names} is given more than once; keep only one", ctx)
        return super().parse_args(ctx, args)


class ManyFlags(EachFlagOnce):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = (each for each in self.params if isinstance(each, click.Option))
        options = {name: each for each in flags for name in each.opts}
        words = iter(args)
        while (word := next(words, "--")) != "--" and not ctx.resilient_parsing:
            if word in options and not options[word].is_flag:
                next(words, None)
            for ours, theirs in _OTHER_FLAGS.items():
                if word.partition("=")[0] in theirs and ours in options:
                    raise click.UsageError(f"there is no {word} here; the flag is {ours}", ctx)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {name: [] for name in ("Options", *_GROUPS)}
        for option in sorted(self.get_params(ctx), key=lambda each: "-m" not in each.opts):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                groups[_group_of(option.name)].append(record)
        for title, records in groups.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=26)


def _group_of(name: str | None) -> str:
    titles = (title for title, names in _GROUPS.items() if name in names)
    return "Options" if name in _EVERYDAY else next(titles, "Options")

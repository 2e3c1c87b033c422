from collections.abc import Container, Sequence


def aligned(table: Sequence[Sequence[str]], left: Container[int] = (0,)) -> list[str]:
    """A line for each row. Columns that are not among `left` are set to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[column]) if column in left else cell.rjust(widths[column])
            for column, cell in enumerate(row)
        ).rstrip()
        for row in table
    ]

"""From GBNF and JSON schemas to llguidance's dialect of Lark, and from that to a matcher."""

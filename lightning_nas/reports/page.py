"""One HTML page that needs no other file and runs no script."""

from base64 import b64encode
from html import escape

from lightning_nas.reports.canvas import Picture
from lightning_nas.reports.sheets import Sheet

Block = Sheet | Picture
LONG_SHEET = 25
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1280px;
       margin: 2rem auto; padding: 0 1.25rem; }
h1 { margin-bottom: .25rem; overflow-wrap: anywhere; }
h2 { margin-top: 2.5rem; padding-bottom: .25rem; border-bottom: 1px solid #ddd; }
h3 { font-size: 1rem; margin: 0 0 .4rem; }
a { color: #0072b2; }
nav a { margin-right: 1.25rem; display: inline-block; }
.note { color: #555; font-size: .875rem; max-width: 60rem; margin: .4rem 0; overflow-wrap: anywhere; }
.caveat { background: #fff4e5; border-left: 4px solid #d55e00; padding: .5rem .9rem; margin: .6rem 0; }
.blocks { display: flex; flex-wrap: wrap; gap: 1.75rem 2rem; align-items: flex-start; }
.sheet { flex: 0 0 100%; min-width: 0; }
.scroll { overflow: auto; }
.long { max-height: 32rem; }
img { width: calc(50% - 1rem); max-height: 30rem; object-fit: scale-down; object-position: left top; }
img.wide { width: auto; max-width: 100%; max-height: none; }
@media (max-width: 900px) { img { width: 100%; } }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .75rem; text-align: right; vertical-align: top; border-bottom: 1px solid #eee; }
th { position: sticky; top: 0; background: #f3f4f6; vertical-align: bottom; }
td { white-space: nowrap; }
.words { text-align: left; white-space: normal; overflow-wrap: break-word; max-width: 58rem; }
"""


def page(title: str, subtitle: str, caveats: list[str], sections: dict[str, list[Block]]) -> str:
    links = (f'<a href="#part-{number}">{escape(heading)}</a>' for number, heading in enumerate(sections))
    parts = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>\n<style>{STYLE}</style>\n</head>\n<body>",
        f'<h1>{escape(title)}</h1>\n<p class="note">{escape(subtitle)}</p>\n<nav>{"".join(links)}</nav>',
        *(f'<p class="caveat">{escape(caveat)}</p>' for caveat in caveats),
    ]
    for number, (heading, blocks) in enumerate(sections.items()):
        parts.append(f'<h2 id="part-{number}">{escape(heading)}</h2>\n<div class="blocks">')
        parts += [_table(block) if isinstance(block, Sheet) else _image(block) for block in blocks]
        parts.append("</div>")
    return "\n".join([*parts, "</body>\n</html>\n"])


def _image(picture: Picture) -> str:
    source = f"data:image/png;base64,{b64encode(picture.png).decode()}"
    kind = ' class="wide"' * picture.wide
    return f'<img{kind} alt="{escape(picture.caption)}" title="{escape(picture.name)}" src="{source}">'


def _table(sheet: Sheet) -> str:
    def line(tag: str, cells: dict[str, str]) -> str:
        starts = {True: f'<{tag} class="words">', False: f"<{tag}>"}
        row = (f"{starts[heading in sheet.words]}{escape(text)}</{tag}>" for heading, text in cells.items())
        return f"<tr>{''.join(row)}</tr>\n"

    headings = {heading: heading for heading in sheet.rows[0]}
    head = line("th", headings) if "".join(headings).strip() else ""
    title = f"<h3>{escape(sheet.title)}</h3>" if sheet.title else ""
    note = f'<p class="note">{escape(sheet.note)}</p>' if sheet.note else ""
    frame = "scroll long" if len(sheet.rows) > LONG_SHEET else "scroll"
    body = "".join(line("td", row) for row in sheet.rows)
    return f'<div class="sheet">{title}{note}<div class="{frame}"><table>\n{head}{body}</table></div></div>'

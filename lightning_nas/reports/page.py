"""One HTML page that needs no other file and runs no script."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader

from lightning_nas.reports.canvas import Picture
from lightning_nas.reports.sheets import Sheet

Block = Sheet | Picture
TEMPLATES = Environment(loader=PackageLoader("lightning_nas", "reports"), autoescape=True, trim_blocks=True)


def page(title: str, subtitle: str, caveats: list[str], sections: dict[str, list[Block]]) -> str:
    template = TEMPLATES.get_template("page.html")
    return template.render(
        title=title, subtitle=subtitle, caveats=caveats, sections=sections, base64=b64encode
    )

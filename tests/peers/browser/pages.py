"""What the tests of the report in a browser share."""

WIDE = {"width": 1366, "height": 768}
NARROW = {"width": 390, "height": 844}
TASK = [{"prompt": f"Example.\nAsk {i}", "reference": list("abcdefgh")} for i in range(30)]


def clipped_tables(page):
    """Those that overflow the page, or any box around them."""
    return page.evaluate(
        """[...document.querySelectorAll("table")].filter((table) => {
            for (let box = table; box !== document.body; box = box.parentElement) {
                if (box.scrollWidth > box.clientWidth + 1 || box.scrollHeight > box.clientHeight + 1) return true;
            }
            return false;
        }).length"""
    )

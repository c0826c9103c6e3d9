"""Mapping a function over dataset items in a thread pool."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

from scratchforge.data.types import DatasetItem, LabelledImage
from scratchforge.runtime.errors import InputError, raise_input_errors
from scratchforge.runtime.progress import track_progress
from scratchforge.runtime.resources import get_core_count

_BATCH_SIZE = 256  # Maximum number of items submitted at once, which bounds the shutdown delay after SIGINT.
_MAX_THREAD_COUNT = 4


def map_items[Item, Result](items: Sequence[Item], function: Callable[[Item], Result], label: str) -> list[Result]:
    """Apply `function` to every item in a thread pool.

    Args:
        items: Dataset items, or files.
        function: The function to call once for each item.
        label: The text of the progress bar.

    Returns:
        The results, in the order of `items`.

    Raises:
        InputError: If `function` raised InputError for any item. The message lists the errors of all items.
    """

    def call_function(item: Item) -> Result | InputError:
        try:
            return function(item)
        except InputError as error:
            return error

    with ThreadPoolExecutor(min(_MAX_THREAD_COUNT, get_core_count())) as executor:
        batches = batched(items, _BATCH_SIZE)  # noqa: B911 - `strict` needs Python 3.13
        pending_results = (result for batch in batches for result in executor.map(call_function, batch))
        results = [result for _, result in zip(track_progress(label, items), pending_results, strict=True)]
    raise_input_errors([str(result) for result in results if isinstance(result, InputError)])
    return [result for result in results if not isinstance(result, InputError)]


def map_images[Result](
    items: Sequence[DatasetItem], function: Callable[[LabelledImage], Result], label: str = "Checking images"
) -> list[Result]:
    """Decode every item and apply `function` to it, as `map_items` does. This reports all invalid files early."""
    return map_items(items, lambda item: function(item.load()), label)

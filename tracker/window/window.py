"""The window. It is Tk's, so it works with any OpenCV wheel, headless ones too."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from PIL import Image

from tracker.result import Array
from tracker.window.viewport import Point


class Controller(Protocol):
    """What a window shows. Closing the window clears `is_open`. A key's `name` is its lower-case keysym."""

    is_open: bool

    def handle_press(self, point: Point) -> None: ...
    def handle_move(self, point: Point) -> None: ...
    def handle_release(self, point: Point) -> None: ...
    def handle_right_click(self, point: Point) -> None: ...
    def handle_key(self, name: str, character: str) -> None: ...
    def render_view(self) -> Array: ...


class Window:
    """`alternative` says what to do if no window can be opened."""

    def __init__(self, alternative: str) -> None:
        try:
            import tkinter
        except ImportError as error:
            advice = f"on Debian or Ubuntu, install python3-tk, or {alternative}"
            raise OSError(f"the window needs Python's tkinter ({error}); {advice}") from None
        try:
            self._root = tkinter.Tk()
        except tkinter.TclError as error:
            raise OSError(f"cannot open a window ({error}); without a display, {alternative}") from None
        self._root.title("tracker")
        self._root.resizable(False, False)
        self._label = tkinter.Label(self._root, text="Getting ready...", borderwidth=0, cursor="crosshair")
        self._label.pack()
        self._photo: Any = None
        self._events: deque[Callable[[], None]] = deque()
        self._root.protocol("WM_DELETE_WINDOW", lambda: self._events.append(self._request_close))
        self._root.update()

    def connect(self, controller: Controller) -> None:
        """Tk would swallow a handler's errors, so events are queued, and handled by `handle_events`."""
        self._controller = controller

        def queue_mouse_event(handler: Callable[[Point], None], event: Any) -> None:
            self._events.append(partial(handler, (event.x, event.y)))

        handlers = {
            "<Button-1>": controller.handle_press,
            "<B1-Motion>": controller.handle_move,
            "<ButtonRelease-1>": controller.handle_release,
            # The right button is the second on macOS, and the third elsewhere.
            **dict.fromkeys(("<Button-2>", "<Button-3>"), controller.handle_right_click),
        }
        for name, handler in handlers.items():
            self._label.bind(name, partial(queue_mouse_event, handler))
        self._root.bind(
            "<Key>", lambda e: self._events.append(partial(controller.handle_key, e.keysym.lower(), e.char))
        )

    def handle_events(self) -> bool:
        """Return whether there were any."""
        self._root.update()
        has_events = bool(self._events)
        while self._events:
            self._events.popleft()()
        return has_events

    def show_view(self) -> None:
        from PIL import ImageTk

        view = self._controller.render_view()
        image = Image.frombuffer("RGB", view.shape[1::-1], view.tobytes(), "raw", "BGR")
        if self._photo is None:
            self._photo = ImageTk.PhotoImage(image)
            self._label.configure(image=self._photo)
        else:
            self._photo.paste(image)
        self._root.update_idletasks()

    def close(self) -> None:
        self._root.destroy()

    def _request_close(self) -> None:
        self._controller.is_open = False

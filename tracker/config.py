"""Settings and presets."""

import difflib
import warnings
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any


def _declare_choice(default: Any, *others: Any) -> Any:
    return field(default=default, metadata={"choices": (default, *others)})


def _declare_number(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"range": (low, high)})


_KERNEL_BANK_SETTINGS: dict[str, Any] = {
    "features": "hog+colour",
    "interval": 1,
    "upsample": 1,
    "refine": 0.0,
    "recover": False,
}


@dataclass(frozen=True, kw_only=True)
class Config:
    """How a tracker works. The defaults are the `default` preset; docs/settings.md explains each setting."""

    filter: str = _declare_choice("bacf", "mosse", "sct", "acfn")
    features: str = _declare_choice("hog+colour", "hog", "grey")
    channels: int = _declare_number(10, 4, 31)
    grid: int = _declare_number(32, 16, 128)
    search: float = _declare_number(4.0, 1, 8)
    taper: float = _declare_number(0.7, 0.1, 2)
    sigma: float = _declare_number(0.055, 0.01, 0.5)
    learning_rate: float = _declare_number(0.015, 0, 1)
    iterations: int = _declare_number(3, 2, 20)
    interval: int = _declare_number(4, 1, 8)
    recrop: bool = _declare_choice(False, True)
    upsample: int = _declare_number(2, 1, 4)
    lost_below: float = _declare_number(3.0, 0.1, 100)

    scale: str = _declare_choice("filter", "search", "none")
    scale_count: int = _declare_number(17, 3, 33)
    scale_step: float = _declare_number(1.04, 1.001, 1.2)
    scale_rate: float = _declare_number(0.02, 0, 1)

    attention: str = _declare_choice("subtrees", "tree", "none")
    combination: str = _declare_choice("product", "sum")
    history: int = _declare_number(5, 1, 100)
    attention_on_features: float = _declare_number(0.0, 0, 1)
    attention_on_filter: float = _declare_number(0.3, 0, 1)
    attention_on_response: float = _declare_number(0.5, 0, 1)
    selection: str = _declare_choice("network", "all", "random")

    deep: float = _declare_number(0.0, 0, 1)
    weights: str = "timm/mobilenetv3_large_100.ra_in1k"
    mask_size: int = _declare_number(0, 0, 1024)
    mask_interval: int = _declare_number(1, 1, 100)

    match: float = _declare_number(0.5, 0, 4)
    refine: float = _declare_number(0.3, 0, 1)
    recover: bool = _declare_choice(True, False)
    visible_above: float = _declare_number(0.5, 0, 0.99)
    descriptor: str = _declare_choice("filter", "hsv", "moments", "coherence", "correlogram")
    projection: str = _declare_choice("none", "pca", "lda", "lpp", "udp")
    distance: str = _declare_choice("correlation", "l1", "l2", "diagonal", "mahalanobis")
    neighbours: int = _declare_number(3, 1, 20)
    cleaning: str = _declare_choice("none", "teak")
    identity: str = _declare_choice("hinge", "logistic")

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value = setting.name, getattr(self, setting.name)
            kind: type = type(setting.default)
            accepted: type = {int: Integral, float: Real}.get(kind, kind)
            if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
                raise TypeError(f"{name} is {value!r}; expected {kind.__name__}")
            if (choices := setting.metadata.get("choices")) and value not in choices:
                raise ValueError(f"{name} is {value!r}; expected one of {', '.join(map(repr, choices))}")
            if (limits := setting.metadata.get("range")) and not limits[0] <= value <= limits[1]:
                raise ValueError(f"{name} is {value!r}; expected {limits[0]} to {limits[1]}")
            object.__setattr__(self, name, kind(value))
        self._check_combinations()

    @property
    def is_kernel_bank(self) -> bool:
        """Whether the filter is a bank of kernel filters."""
        return self.filter in ("sct", "acfn")

    @property
    def has_refiner(self) -> bool:
        """Whether the refiner runs, which the search for a lost target needs too."""
        return self.refine > 0 or self.recover

    @property
    def uses_votes(self) -> bool:
        """Whether the matcher helps to locate the target."""
        return self.match > 0 and self.filter == "bacf" and self.scale != "search"

    @property
    def has_matcher(self) -> bool:
        """Without the refiner, the matcher is the confidence model's only evidence that the filter does not give."""
        return self.uses_votes or (self.filter != "mosse" and not self.has_refiner)

    @property
    def resamples(self) -> bool:
        """Whether learning samples the frame again, at the new position."""
        return self.recrop or self.is_kernel_bank

    @property
    def sigma_cells(self) -> float:
        """The label's width in cells."""
        return self.sigma * self.grid / self.search

    def list_unused_settings(self) -> list[str]:
        """The settings that have no effect, given the others."""
        has_attention, is_bank = self.attention != "none", self.is_kernel_bank
        conditions = {
            "channels": self.features != "grey",
            "iterations": self.filter == "bacf",
            "recrop": not is_bank,
            "scale_count": self.scale != "none",
            "scale_step": self.scale != "none" or self.filter == "acfn",
            "scale_rate": self.scale == "filter",
            "combination history": has_attention,
            "attention_on_features": has_attention and self.filter != "sct",
            "attention_on_filter attention_on_response": has_attention and not is_bank,
            "selection": self.filter == "acfn",
            "weights": self.deep > 0 or self.mask_size > 0,
            "mask_interval": self.mask_size > 0,
            "match": self.filter == "bacf" and self.scale != "search",
            "descriptor projection distance neighbours cleaning identity": self.recover,
        }
        return [name for names, is_used in conditions.items() if not is_used for name in names.split()]

    def _check_combinations(self) -> None:
        if self.is_kernel_bank:
            needed = _KERNEL_BANK_SETTINGS | {"combination": "sum" if self.filter == "sct" else "product"}
            if wrong := [f"{name}={value!r}" for name, value in needed.items() if getattr(self, name) != value]:
                raise ValueError(f"filter is {self.filter!r}, which needs {' and '.join(wrong)}")
            if self.attention == "none":
                raise ValueError(f"filter is {self.filter!r}, which needs attention='tree' or 'subtrees'")
        if self.deep and (self.filter != "bacf" or self.recrop or self.grid % 4):
            raise ValueError(f"deep is {self.deep}, which needs filter='bacf', recrop=False and a grid that 4 divides")
        if self.mask_size and (self.mask_size % 32 or self.mask_size < 128):
            raise ValueError(f"mask_size is {self.mask_size}; expected 0, or a multiple of 32 from 128 to 1024")
        if self.mask_size and (self.deep or self.filter != "bacf" or self.weights == Config.weights):
            raise ValueError(
                f"mask_size is {self.mask_size}, which needs filter='bacf', deep=0 and SAM 2's weights; "
                "start from the preset 'segment'"
            )
        if self.grid % 2:
            raise ValueError(f"grid is {self.grid}; expected an even number")
        if not self.scale_count % 2:
            raise ValueError(f"scale_count is {self.scale_count}; expected an odd number")
        if self.scale == "filter" and self.scale_count < 7:
            raise ValueError(f"scale_count is {self.scale_count}; scale='filter' needs at least 7")
        if (self.filter == "mosse") != (self.features == "grey"):
            raise ValueError(f"features is {self.features!r}; 'grey' goes with filter='mosse', the others with 'bacf'")
        if self.scale == "search" and not (self.recrop and self.filter == "bacf"):
            raise ValueError("scale is 'search', which needs recrop=True and filter='bacf'")
        if self.attention != "none" and (self.features != "hog+colour" or self.scale == "search"):
            raise ValueError(f"attention is {self.attention!r}, which needs features='hog+colour' and no scale search")

    @staticmethod
    def preset(name: str, /, **settings: Any) -> "Config":
        """A preset with some settings changed, as in `Config.preset("default", attention="none")`."""
        if not isinstance(name, str):
            raise TypeError(f"preset is {name!r}; expected a preset's name or a Config")
        if name not in PRESETS:
            raise ValueError(f"preset is {name!r}; expected one of {', '.join(map(repr, PRESETS))}")
        known = [setting.name for setting in fields(Config)]
        for setting in settings.keys() - known:
            options = difflib.get_close_matches(setting, known) or known
            raise TypeError(f"there is no setting {setting!r}; expected {' or '.join(options)}")
        config = replace(PRESETS[name], **settings)
        for setting in sorted(settings.keys() & config.list_unused_settings()):
            warnings.warn(f"{setting}={settings[setting]!r} has no effect on this {name!r} configuration", stacklevel=2)
        return config


def adapt_preset(name: str) -> Config:
    """The preset for use with a detector, which finds many objects of one kind.

    A smaller region holds fewer of them, and the matcher would confuse them. `deep`'s confidence needs it, though.
    """
    config = Config.preset(name)
    return replace(config, search=min(config.search, _DETECTION_SEARCH), match=config.match * bool(config.deep))


# The arguments of `DetectionTracker` that the commands and the ROS node take as settings.
DETECTION_SETTINGS = "min_score", "start_score", "confirm_score", "timeout"
_DETECTION_SEARCH = 3.0
PRESETS = {
    "default": Config(),
    "fast": Config(match=0.0),
    "bacf": Config(
        features="hog",
        channels=31,
        grid=40,
        interval=1,
        search=4.5,
        learning_rate=0.013,
        recrop=True,
        upsample=1,
        scale="search",
        scale_count=3,
        scale_step=1.025,
        attention="none",
        match=0.0,
        visible_above=0.4,
        refine=0.0,
        recover=False,
    ),
    "mosse": Config(
        filter="mosse",
        features="grey",
        grid=32,
        interval=1,
        search=1.5,
        sigma=0.04,
        learning_rate=0.125,
        upsample=1,
        lost_below=5.0,
        visible_above=0.25,
        scale="none",
        attention="none",
        match=0.0,
        refine=0.0,
        recover=False,
    ),
    "sct": Config(
        filter="sct",
        channels=16,
        search=2.5,
        taper=1.0,
        sigma=0.1,
        learning_rate=0.02,
        combination="sum",
        history=20,
        match=0.0,
        visible_above=0.4,
        **_KERNEL_BANK_SETTINGS,
    ),
    "acfn": Config(
        filter="acfn",
        channels=12,
        grid=26,
        search=2.5,
        taper=1.0,
        sigma=0.08,
        learning_rate=0.02,
        scale="none",
        scale_step=1.025,
        history=20,
        attention_on_features=1.0,
        match=0.0,
        visible_above=0.4,
        **_KERNEL_BANK_SETTINGS,
    ),
    "deep": Config(deep=0.7),
    "segment": Config(mask_size=384, weights="facebook/sam2.1-hiera-tiny"),
}

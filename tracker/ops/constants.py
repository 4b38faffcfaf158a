"""Coefficients that define the operations. Every backend reads them from here."""

import math

LUMA_WEIGHTS = 0.114, 0.587, 0.299  # blue, green, red

# Felzenszwalb's histograms of oriented gradients (fHOG): 18 signed, 9 unsigned and 4 texture channels.
CELL_SIZE, HOG_CHANNELS = 4, 31
HOG_CLIP, HOG_TEXTURE_GAIN = 0.2, 0.2357
# A border cell loses an eighth of its votes to the outside.
HOG_BORDER_GAIN = 8 / 7
# Above the rounding noise of a flat patch, and below the texture of 12-bit video stored in 16 bits.
HOG_EPSILON = 1e-9
# A vertical gradient lies on a bin edge. Rotating the edges by this many radians makes its bin independent of rounding.
HOG_ROTATION = 1e-3
HOG_EDGE_SLOPES = tuple(math.tan(math.radians(angle)) for angle in (10, 30, 50, 70))

# Lab / 100, with a gamma of 2 and an offset in place of the linear segment. Rows are divided by D65 white.
BGR_TO_XYZ = (0.1899, 0.3762, 0.4339), (0.0722, 0.7152, 0.2126), (0.8728, 0.1095, 0.0177)
LAB_GAINS, LAB_BLACK = (1.16, 5.0, 2.0), 0.16
XYZ_OFFSET = (LAB_BLACK / LAB_GAINS[0]) ** 3
# The amplitude of the Lab channels relative to fHOG's, and the variance below which they are not amplified.
COLOR_GAIN, COLOR_EPSILON = 0.15, 1e-3
# MOSSE's features are the standardized log(pixel + INTENSITY_OFFSET).
INTENSITY_OFFSET, INTENSITY_EPSILON = 1 / 255, 1e-5

# Added to the energy of a spectrum, whose mean is some hundreds.
MOSSE_EPSILON = 8.0
BACF_RIDGE = 0.01
SCALE_RIDGE = 0.01
# A lower scale response comes from a target without texture, and is ignored.
MIN_SCALE_PEAK = 1e-3
# These keep rounding noise in a flat response from counting as a sharp peak.
SIDELOBE_EPSILON, MIN_CURVATURE = 1e-5, 1e-12

# A tree's features are L, a, b and four gradient channels, each quantized as int(value * gain + offset).
TREE_FEATURES, TREE_LEVELS = 7, 64
TREE_GAINS = tuple(TREE_LEVELS * gain for gain in (1.0, 0.8, 0.8, 0.5, 0.5, 0.5, 0.5))
TREE_OFFSETS = (0.5, *[TREE_LEVELS / 2 + 0.5] * 6)
# A sample goes right if its feature exceeds the threshold, so this threshold sends every sample left.
NO_SPLIT = TREE_LEVELS - 1
MAX_LEAVES, MAX_DEPTH, MIN_SAMPLES_SPLIT = 64, 16, 10
# Less than any Gini gain, and lost in the rounding of any count.
GINI_EPSILON = 1e-20
BACKGROUND, FOREGROUND, IGNORED = 0, 1, 2
# Distances from the box's center in half box sizes. The rim between the first two is often background, and is ignored.
FOREGROUND_RADIUS, BOX_RADIUS, BACKGROUND_RADIUS = 0.8, 1.0, 2.5

# The refiner's crop is CROP_CONTEXT boxes and CROP_SIZE pixels wide. Its network sees MAP_COUNT maps of MAP_SIZE.
CROP_CONTEXT, CROP_SIZE, MAP_SIZE, MAP_COUNT = 2.0, 64, 32, 20
CONTRAST_EPSILON, MAX_CONTRAST = 2e-3, 3.0
FLOW_GAIN, FLOW_EPSILON, EDGE_GAIN = 3.0, 0.5, 0.5
# Kernel size and stride of each convolution. Three dense layers follow.
CONVOLUTIONS = (2, 2), (4, 2), (3, 1)
# The network predicts its own log error plus LOG_ERROR_OFFSET. A delta is shrunk by ERROR_SHRINKAGE times that error.
LOG_ERROR_OFFSET, ERROR_SHRINKAGE = 2.5, 0.5
MAX_BOX_DELTA, MAX_PRESENCE_LOGIT, MIN_DIFFERENCE = 0.5, 7.0, 0.15
# The maps of brightness: the crop's, the recent crops' and the first crop's. Their variances get the epsilon.
BRIGHTNESS_MAPS, CORRELATION_EPSILON = (2, 10, 13), 1e-3

# Rotation is measured on rings that are RING_SPACING pixels of those maps apart, within MAX_RING_SHIFT points.
RING_COUNT, RING_POINTS, RING_SPACING, MAX_RING_SHIFT = 4, 32, 1.8, 3
RING_EPSILON, MIN_RING_CURVATURE = 1.0, 1e-3

# The matcher's region is REGION_CONTEXT boxes and REGION_SIZE pixels wide. Its first layer reads STEM_STRIDE ** 2
# pixels, which are standardized with this much added to the region's variance.
REGION_CONTEXT, REGION_SIZE, STEM_STRIDE, REGION_EPSILON = 4.0, 128, 4, 2e-3
# Embeddings and votes lie on grids of these sizes. Their first point is GRID_ORIGIN of the region from its center.
EMBEDDING_GRID, VOTE_GRID, GRID_ORIGIN = 16, 8, STEM_STRIDE / 2 / REGION_SIZE - 0.5
# A template has TEMPLATE_GRID ** 2 embeddings, each divided by the root of its squared norm plus EMBEDDING_EPSILON.
TEMPLATE_GRID, EMBEDDING_EPSILON = 4, 1e-2

# The stride of each 3x3 convolution after the first layer: up to the embeddings, and from there to the votes.
BACKBONE_STRIDES, HEAD_STRIDES = (2, 1), (2, 1, 1)
# A vote has its probability, its x and y offset, its log width and height, and its log error.
VOTE_SIZE = 6
# A vote supports offsets fully up to the first distance along each axis, and not beyond the second. In box sizes.
# The flat top leaves the position of a sharp peak unchanged.
VOTE_PLATEAU, VOTE_RADIUS = 0.15, 0.5
MIN_VOTE_MASS = 1e-4

# Two color differences and brightness, in a fine and a coarse histogram. Level = int(value * gain + offset).
BGR_TO_OPPONENT = (0.0, -1.0, 1.0), (1.0, -0.5, -0.5), (0.2, 0.5, 0.3)
HISTOGRAM_LEVELS = (15, 15, 16), (7, 7, 6)
HISTOGRAM_GAINS = (15 / 0.9, 15 / 0.9, 16.0), (7 / 0.7, 7 / 0.7, 6.0)
# The extra 1e-3 moves bin edges off the values that 8-bit pixels take.
HISTOGRAM_OFFSETS = tuple((a / 2 + 1e-3, b / 2 + 1e-3, 1e-3) for a, b, _ in HISTOGRAM_LEVELS)
HISTOGRAM_STRIDES = tuple((1, a, a * b) for a, b, _ in HISTOGRAM_LEVELS)
HISTOGRAM_STARTS = 0, math.prod(HISTOGRAM_LEVELS[0])
BIN_COUNT = sum(map(math.prod, HISTOGRAM_LEVELS))
# Pixel weights are summed in this fixed point, so that the order of addition does not matter.
HISTOGRAM_UNIT = 2**30
# A color with a smaller share of its class gets a score near 0.
COLOR_SCORE_EPSILON = 1e-3
# The weight of the first frame's color scores when a tile is searched.
FIRST_SCORE_WEIGHT = 0.25

# Stored appearances and background tiles, in pixels. A pixel is stored as int(value * BYTE_GAIN).
PATCH_SIZE, BACKGROUND_TILE_SIZE, BYTE_GAIN = 32, 72, 255.49
# The background image has this many tiles along each axis.
BACKGROUND_GRID = 2

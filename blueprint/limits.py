"""What a spec may ask for. Past one of these, it is refused at once."""

FILE_BYTES = 1_000_000
YAML_DEPTH = 40
YAML_VALUES = 200_000  # counted with aliases expanded
FORMULA_DEPTH = 100
FORMULA_LENGTH = 10_000
UNROLLED_LAYERS = 2_000  # with definitions expanded
OPERATIONS = 200_000  # terms of formulas, with repeats unrolled and definitions expanded
CALL_DEPTH = 100  # definitions that call one another
USED_FILES = 100
NODE_SETS = 1_000
NUMBER_IN_NAME = 10_000  # as in name="layers.3"
INTEGER = 2**53
WIDTH = 2**24
PARAMETERS = 2_000_000_000
DIMENSION = 10_000  # of space
COMPONENT_PAIRS = 65_536  # of the two types of one `linear`
DEGREE = 8  # of an irrep
POLYNOMIAL_ORDER = 8
POLYNOMIALS = 5_000  # that one `polynomial` couples, those on the way too
MATRIX_ROWS = 16
GENERATORS = 32  # of a spec's groups together
COMPONENTS = 4_096  # of a type that signed permutations move
COMPONENTS_UNDER_MATRICES = 128  # of a type that any other matrix moves
TURNED_ENTRIES = 2_048  # of one map, among the types and the window that other matrices move
BASIS_ENTRIES = 2**25  # that a finite group's layer works through to find its weights
BOARD_COMPONENTS = 2**16  # of a flattened grid that a point group moves

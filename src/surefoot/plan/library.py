"""The allow-list: every Python name and attribute that a plan may use, and what each does with its arguments."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


BUILTINS = words(
    "abs all any ascii bin bool bytes chr dict divmod enumerate filter float format frozenset hex int isinstance iter "
    "len list map max min next oct ord pow print range repr reversed round set sorted str sum tuple zip"
)

EXCEPTIONS = words(
    "ArithmeticError AssertionError AttributeError BaseException ConnectionError Exception FileExistsError "
    "FileNotFoundError IOError IndexError IsADirectoryError KeyError LookupError NameError NotADirectoryError "
    "NotImplementedError OSError OverflowError PermissionError RuntimeError StopIteration TimeoutError TypeError "
    "UnicodeDecodeError UnicodeEncodeError UnicodeError ValueError ZeroDivisionError"
)

_CLOCK = "now today utcnow"
CLOCK = words(_CLOCK)
_DATE_MAKERS = "fromisoformat fromordinal fromtimestamp fromisocalendar min max"

MODULES = {
    "math": words(
        "acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees dist e erf erfc exp exp2 "
        "expm1 fabs factorial floor fmod frexp fsum gamma gcd hypot inf isclose isfinite isinf isnan isqrt lcm ldexp "
        "lgamma log log10 log1p log2 modf nan perm pi pow prod radians remainder sin sinh sqrt tan tanh tau trunc"
    ),
    "statistics": words(
        "StatisticsError correlation covariance fmean geometric_mean harmonic_mean linear_regression mean median "
        "median_high median_low mode multimode pstdev pvariance quantiles stdev variance"
    ),
    "collections": words("Counter OrderedDict defaultdict deque"),
    "itertools": words(
        "accumulate chain combinations combinations_with_replacement compress count cycle dropwhile filterfalse "
        "groupby islice pairwise permutations product repeat starmap takewhile zip_longest"
    ),
    # Without an import, `datetime` may mean the module or the class, so it has the members of both.
    "datetime": words(f"UTC date datetime time timedelta timezone combine strptime {_CLOCK} {_DATE_MAKERS}"),
    "json": words("JSONDecodeError dumps loads"),
    "re": words(
        "A ASCII DOTALL I IGNORECASE M MULTILINE S U UNICODE VERBOSE X compile error escape findall finditer "
        "fullmatch match search split sub subn"
    ),
}

# Models use these without their module, and no variable is ever called so by mistake.
UNQUALIFIED = dict.fromkeys(MODULES["collections"], "collections") | {"timedelta": "datetime"}

# Imports from these serve only annotations, which are not evaluated.
ANNOTATION_MODULES = words("typing __future__")

_DICT = "clear copy get items keys pop popitem setdefault update values"
_FROZEN_SET = "copy difference intersection isdisjoint issubset issuperset symmetric_difference union"
_DATE = "ctime day isocalendar isoformat isoweekday month replace strftime toordinal weekday year"
_TIME = "hour isoformat microsecond minute replace second strftime tzinfo tzname utcoffset"

# By the name of the value's type.
ATTRIBUTES = {
    "str": words(
        "capitalize casefold center count encode endswith expandtabs find format format_map index isalnum isalpha "
        "isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper join ljust "
        "lower lstrip partition removeprefix removesuffix replace rfind rindex rjust rpartition rsplit rstrip split "
        "splitlines startswith strip swapcase title translate upper zfill"
    ),
    "bytes": words("count decode endswith find hex startswith"),
    "int": words("bit_count bit_length"),
    "float": words("is_integer"),
    "Fraction": words("denominator numerator"),
    "complex": words("imag real"),
    "list": words("append clear copy count extend index insert pop remove reverse sort"),
    "tuple": words("count index"),
    "range": words("start step stop"),
    "dict": words(_DICT),
    "defaultdict": words(_DICT),
    "OrderedDict": words(f"{_DICT} move_to_end"),
    "Counter": words(f"{_DICT} elements most_common subtract total"),
    "dict_keys": words("isdisjoint"),
    "deque": words(
        "append appendleft clear copy count extend extendleft index insert pop popleft remove reverse rotate"
    ),
    "frozenset": words(_FROZEN_SET),
    "set": words(
        f"{_FROZEN_SET} add clear difference_update discard intersection_update pop remove "
        "symmetric_difference_update update"
    ),
    "date": words(_DATE),
    "time": words(_TIME),
    "datetime": words(f"{_DATE} {_TIME} astimezone date time timestamp"),
    "timedelta": words("days microseconds seconds total_seconds"),
    "IsoCalendarDate": words("week weekday year"),
    "LinearRegression": words("intercept slope"),
    "Pattern": words("findall finditer fullmatch match pattern search split sub subn"),
    "Match": words("end group groupdict groups lastgroup lastindex span start"),
    "Exception": words("args msg"),
    "Image": words("data media_type"),
}

# Reached through the class, not a value. A class's ordinary methods are allowed as well, as in `str.lower`.
CLASS_ATTRIBUTES = {
    "str": words("maketrans"),
    "dict": words("fromkeys"),
    "OrderedDict": words("fromkeys"),
    "date": words(f"today {_DATE_MAKERS}"),
    "datetime": words(f"combine strptime {_CLOCK} {_DATE_MAKERS}"),
    "time": words("fromisoformat min max"),
    "timezone": words("utc"),
    "chain": words("from_iterable"),
}

ANY_ATTRIBUTE = frozenset().union(*ATTRIBUTES.values(), *CLASS_ATTRIBUTES.values(), *MODULES.values())

# The groups below go by bare name, which serves functions and methods alike.

# They change the value that they are called on.
MUTATORS = words(
    "add append appendleft clear difference_update discard extend extendleft insert intersection_update move_to_end "
    "pop popitem popleft remove reverse rotate setdefault sort subtract symmetric_difference_update update"
)

# They return an iterator, which reads their arguments later.
LAZY = (MODULES["itertools"] | words("elements enumerate filter finditer from_iterable iter map reversed zip")) - {
    "count"  # Also a method of lists and text. `itertools.count` reads nothing.
}

# They run through a whole iterable argument at once.
DRAINING = (MODULES["statistics"] - {"StatisticsError"}) | words(
    "Counter OrderedDict bytes combinations combinations_with_replacement deque dict difference difference_update "
    "dist extend extendleft fromkeys frozenset fsum intersection intersection_update issubset join list max min "
    "permutations prod product set sorted subtract sum symmetric_difference symmetric_difference_update tuple union "
    "update"
)

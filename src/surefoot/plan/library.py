"""The allow-list: every Python name and attribute that a plan may use, and what each does with its arguments."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FIRST_BUILTINS = words(
    "abs all any ascii bin bool bytes chr dict divmod enumerate filter float format frozenset hex int isinstance iter "
    "len list map max min next oct ord pow print range repr reversed round set sorted str sum tuple zip"
)
BUILTINS = _FIRST_BUILTINS | words("callable getattr hasattr in_words issubclass object slice type")

EXCEPTIONS = words(
    "ArithmeticError AssertionError AttributeError BaseException ConnectionError Exception FileExistsError "
    "FileNotFoundError IOError IndexError IsADirectoryError KeyError LookupError NameError NotADirectoryError "
    "NotImplementedError OSError OverflowError PermissionError RuntimeError StopIteration TimeoutError TypeError "
    "UnicodeDecodeError UnicodeEncodeError UnicodeError ValueError ZeroDivisionError "
    "BrokenPipeError ConnectionAbortedError ConnectionRefusedError ConnectionResetError EOFError ImportError "
    "ModuleNotFoundError RecursionError UnboundLocalError"
)

_CLOCK = "now today utcnow"
CLOCK = words(_CLOCK)
_DATE_MAKERS = "fromisoformat fromordinal fromtimestamp fromisocalendar min max"

# The core modules. Their functions are guarded and analysed by bare name.
CORE = {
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

HASHES = words("blake2b blake2s md5 sha1 sha224 sha256 sha384 sha3_256 sha3_512 sha512")
_ABSTRACT = (
    "Callable Collection Container Hashable Iterable Iterator Mapping MutableMapping MutableSequence MutableSet "
    "Sequence Set Sized"
)

# The functions of these give nothing that can change but new values, and keep nothing of their arguments.
_SELF_CONTAINED = {
    "base64": words(
        "b16decode b16encode b32decode b32encode b64decode b64encode decodebytes encodebytes standard_b64decode "
        "standard_b64encode urlsafe_b64decode urlsafe_b64encode"
    ),
    "calendar": words(
        "FRIDAY MONDAY SATURDAY SUNDAY THURSDAY TUESDAY WEDNESDAY day_abbr day_name isleap leapdays month_abbr "
        "month_name monthcalendar monthrange timegm weekday"
    ),
    "collections.abc": words(_ABSTRACT),
    "decimal": words(
        "Decimal DecimalException DivisionByZero InvalidOperation Overflow ROUND_05UP ROUND_CEILING ROUND_DOWN "
        "ROUND_FLOOR ROUND_HALF_DOWN ROUND_HALF_EVEN ROUND_HALF_UP ROUND_UP"
    ),
    "fractions": words("Fraction"),
    "html": words("escape unescape"),
    "numbers": words("Integral Number Rational Real"),
    "os": words("path sep"),
    "os.path": words("basename commonpath commonprefix dirname isabs join normpath relpath sep split splitext"),
    "pathlib": words("Path PurePath PurePosixPath"),
    "string": words(
        "Template ascii_letters ascii_lowercase ascii_uppercase capwords digits hexdigits octdigits printable "
        "punctuation whitespace"
    ),
    "textwrap": words("dedent fill indent shorten wrap"),
    "unicodedata": words("category combining decimal digit east_asian_width lookup name normalize numeric"),
    "urllib": words("parse"),
    "urllib.parse": words(
        "parse_qs parse_qsl quote quote_plus unquote unquote_plus urldefrag urlencode urljoin urlparse urlsplit "
        "urlunparse urlunsplit"
    ),
    "uuid": words("NAMESPACE_DNS NAMESPACE_OID NAMESPACE_URL NAMESPACE_X500 UUID uuid3 uuid5"),
    "zoneinfo": words("ZoneInfo ZoneInfoNotFoundError"),
}

# The functions of these may call, keep and give back any of their arguments, unless a group below says otherwise.
_OTHERS = {
    "bisect": words("bisect bisect_left bisect_right insort insort_left insort_right"),
    "collections": words("abc namedtuple"),
    "copy": words("copy deepcopy"),
    "csv": words("DictReader DictWriter Error QUOTE_ALL QUOTE_MINIMAL QUOTE_NONE QUOTE_NONNUMERIC reader writer"),
    "difflib": words("SequenceMatcher context_diff get_close_matches ndiff unified_diff"),
    "functools": words("cache cmp_to_key lru_cache partial reduce wraps"),
    "hashlib": HASHES | {"new"},
    "heapq": words("heapify heappop heappush heappushpop heapreplace merge nlargest nsmallest"),
    "io": words("StringIO"),
    "operator": words(
        "add and_ attrgetter concat contains eq floordiv ge getitem gt is_ is_not itemgetter le lt mod mul ne neg not_ "
        "or_ pow sub truediv truth xor"
    ),
    "random": words("Random"),
    "typing": words(
        f"{_ABSTRACT} Annotated Any DefaultDict Deque Dict Final FrozenSet Generator List Literal NamedTuple Optional "
        "TYPE_CHECKING Tuple Type TypeVar TypedDict Union cast"
    ),
}

FURTHER = _SELF_CONTAINED | _OTHERS

# A call of these is a step, so that a resumed run sees what the first one saw.
RECORDED = {
    "random": words("choice choices gauss randint random randrange sample shuffle uniform"),
    "time": words("monotonic perf_counter sleep time"),
    "uuid": words("uuid4"),
}
MODULES = {
    name: frozenset().union(*(group.get(name, ()) for group in (CORE, FURTHER, RECORDED)))
    for name in CORE | FURTHER | RECORDED
}

# Models use these without their module, and no variable is ever called so by mistake.
_FIRST_UNQUALIFIED = dict.fromkeys(CORE["collections"], "collections") | {"timedelta": "datetime"}
UNQUALIFIED = _FIRST_UNQUALIFIED | {
    name: module
    for name in words("Decimal Fraction ROUND_HALF_EVEN ROUND_HALF_UP StringIO ZoneInfo deepcopy itemgetter namedtuple")
    for module in FURTHER
    if name in FURTHER[module]
}

# No skill or parameter may be called so. The other names are ordinary words, which a user's own may hide.
RESERVED = _FIRST_BUILTINS.union(CORE, _FIRST_UNQUALIFIED)

_DICT = "clear copy get items keys pop popitem setdefault update values"
_FROZEN_SET = "copy difference intersection isdisjoint issubset issuperset symmetric_difference union"
_DATE = "ctime day isocalendar isoformat isoweekday month replace strftime toordinal weekday year"
_TIME = "dst fold hour isoformat microsecond minute replace second strftime tzinfo tzname utcoffset"

# By the name of the value's type.
CORE_ATTRIBUTES = {
    "str": words(
        "capitalize casefold center count encode endswith expandtabs find format format_map index isalnum isalpha "
        "isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper join ljust "
        "lower lstrip partition removeprefix removesuffix replace rfind rindex rjust rpartition rsplit rstrip split "
        "splitlines startswith strip swapcase title translate upper zfill"
    ),
    "bytes": words("count decode endswith find hex lower lstrip rstrip startswith strip upper"),
    "int": words("bit_count bit_length"),
    "float": words("is_integer"),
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

_PATH = words(
    "anchor as_posix is_absolute is_relative_to joinpath name parent parents parts relative_to root stem suffix "
    "suffixes with_name with_stem with_suffix"
)
_URL = "_asdict _fields _replace count fragment geturl index"
_SPLIT_URL = f"{_URL} hostname netloc password path port query scheme username"

# Of objects that change as they are used.
_STATEFUL_ATTRIBUTES = {
    "DictReader": words("fieldnames line_num"),
    "DictWriter": words("fieldnames writeheader writerow writerows"),
    "Hash": words("digest digest_size hexdigest name update"),
    "Random": words("choice choices gauss randint random randrange sample uniform"),
    "Reader": words("line_num"),
    "SequenceMatcher": words("find_longest_match get_matching_blocks get_opcodes quick_ratio ratio real_quick_ratio"),
    "StringIO": words("close flush getvalue read readline readlines seek tell truncate write writelines"),
    "Writer": words("writerow writerows"),
}

FURTHER_ATTRIBUTES = _STATEFUL_ATTRIBUTES | {
    "Decimal": words(
        "adjusted as_integer_ratio as_tuple compare copy_abs copy_negate copy_sign exp is_finite is_infinite is_nan "
        "is_signed is_zero ln log10 max min normalize quantize scaleb sqrt to_eng_string to_integral to_integral_value"
    ),
    "DecimalTuple": words("digits exponent sign"),
    "DefragResult": words(f"{_URL} url"),
    "Fraction": words("as_integer_ratio denominator limit_denominator numerator"),
    "MatchingBlock": words("a b size"),
    "NamedTuple": words("_asdict _fields _replace"),  # With its fields, and a tuple's methods.
    "ParseResult": words(f"{_SPLIT_URL} params"),
    "PosixPath": _PATH,
    "PurePosixPath": _PATH,
    "SplitResult": words(_SPLIT_URL),
    "Template": words("safe_substitute substitute template"),
    "UUID": words("bytes hex int urn version"),
    "ZoneInfo": words("key"),
}
ATTRIBUTES = CORE_ATTRIBUTES | FURTHER_ATTRIBUTES

# Reached through the class, not a value. A class's ordinary methods are allowed as well, as in `str.lower`.
CLASS_ATTRIBUTES = {
    "str": words("maketrans"),
    "bytes": words("fromhex"),
    "int": words("from_bytes"),
    "dict": words("fromkeys"),
    "OrderedDict": words("fromkeys"),
    "date": words(f"today {_DATE_MAKERS}"),
    "datetime": words(f"combine strptime {_CLOCK} {_DATE_MAKERS}"),
    "time": words("fromisoformat min max"),
    "timezone": words("utc"),
    "chain": words("from_iterable"),
}

# Models also write `user.name` for `user["name"]`. So the checker takes these only beside a name that leads to them.
FIELD_LIKE = {
    attribute: words(leads)
    for attributes, leads in {
        "anchor name parent parents parts root": "Path PurePath PurePosixPath hashlib pathlib unicodedata",
        "a b size": "SequenceMatcher difflib",
        "bytes version": "UUID uuid uuid3 uuid5",
        "category": "unicodedata",
        "hostname params password path port query url username": "os parse urldefrag urllib urlparse urlsplit",
        "key": "ZoneInfo zoneinfo",
        "template": "Template string",
    }.items()
    for attribute in words(attributes)
}
TYPE_NAME = "__class__.__name__"  # The checker makes this one attribute, so that `__class__` alone stays off the list.
RECORD_MAKERS = words("NamedTuple namedtuple")  # Their fields may have any name.

# They change their first argument. The checker makes `heappush(heap, item)` into `heap._heappush(item)`, so that the
# analyses and the evaluator see a method that changes its owner.
IN_PLACE = words("heapify heappop heappush heappushpop heapreplace insort insort_left insort_right shuffle")
IN_PLACE_METHODS = frozenset(f"_{name}" for name in IN_PLACE)

ANY_ATTRIBUTE = (
    IN_PLACE_METHODS.union(*ATTRIBUTES.values(), *CLASS_ATTRIBUTES.values(), *MODULES.values(), ["__name__", "_make"])
    - FIELD_LIKE.keys()
    - IN_PLACE
)

# The groups below go by bare name, which serves functions and methods alike.

# They change the value that they are called on.
MUTATORS = IN_PLACE_METHODS | words(
    "add append appendleft clear difference_update discard extend extendleft insert intersection_update move_to_end "
    "pop popitem popleft remove reverse rotate setdefault sort subtract symmetric_difference_update update"
)

# They return an iterator, which reads their arguments later.
LAZY = (MODULES["itertools"] | words("elements enumerate filter finditer from_iterable iter map reversed zip")) - {
    "count"  # Also a method of lists and text. `itertools.count` reads nothing.
}

# They return an object that changes as it is used, which counts as an iterator. A function that `partial` or the like
# has made is one: it numbers the steps that it takes, so its calls must keep their order.
READERS = HASHES | words("DictReader Random SequenceMatcher StringIO context_diff ndiff new reader unified_diff")
STATEFUL = READERS | words("DictWriter cache cmp_to_key getattr lru_cache merge partial type writer")
STATEFUL_METHODS = frozenset().union(*_STATEFUL_ATTRIBUTES.values()) - words("fieldnames name update")

# They may call, keep or give back any of their arguments.
ENTANGLING = words("_asdict _make _replace choice choices getattr sample type").union(*_OTHERS.values()) - (
    READERS | IN_PLACE | words("add bisect bisect_left bisect_right copy get_close_matches pow sub")
)

# They run through a whole iterable argument at once.
DRAINING = (MODULES["statistics"] - {"StatisticsError"}) | words(
    "Counter OrderedDict bytes combinations combinations_with_replacement deque dict difference difference_update "
    "dist extend extendleft fromkeys frozenset fsum intersection intersection_update issubset join list max min "
    "permutations prod product set sorted subtract sum symmetric_difference symmetric_difference_update tuple union "
    "update"
)

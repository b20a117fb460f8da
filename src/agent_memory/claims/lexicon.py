"""The English words by which a statement is taken apart. All are stems, unless the name says FORMS."""

from functools import lru_cache

from agent_memory.text.terms import index_terms


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    return next(iter(index_terms(word.lower())), word)


def _forms(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


def _stems(listing: str) -> frozenset[str]:
    return frozenset(map(stem, listing.split()))


def _by_first(listing: str) -> dict[str, str]:
    """Each later word of a group, and the first of that group."""
    groups = (group.split("/") for group in listing.split())
    return {stem(word): stem(first) for first, *rest in groups for word in rest}


COPULA_FORMS = _forms("is are am be was were been being = :")
AUXILIARY_FORMS = _forms("has have had do does did must should shall will can cannot could may might would")
PAST_FORMS = _forms(
    "was were had did took ran went got broke found saw made sent wrote built met came gave spent hit lost began fell "
    "grew threw said told bought paid won left ate chose became"
)
# With those of a few other languages, whose notes are otherwise compared by their numbers alone.
NEGATION_FORMS = _forms(
    "not no never cannot nobody none neither without nicht kein keine nie pas jamais não nunca не 不"
)
CHATTER_FORMS = _forms("hey hi hello wow thanks thank yeah yep yup oh congrats awesome cool glad bye haha sorry")
PRONOUN_FORMS = _forms("we i you they he she it")
DETERMINER_FORMS = _forms("the a an our my their its your his her this each every all any")
PREPOSITION_FORMS = _forms(
    "on in at to with by via from as into under through onto of per inside behind against using over within"
)
# What follows one of these narrows a statement to some cases, and is not its value.
CONDITION_FORMS = _forms("for when if unless during while before after until except without about outside above below")
CHANGE_FORMS = _forms("now nowadays anymore longer actually instead henceforth again currently")
ADDITION_FORMS = _forms("also too additionally another additional extra")
FILLER_FORMS = _forms(
    "always still just really usually typically generally please only exactly around roughly approximately "
    "recently already finally officially entirely completely fully new up out back off ever yet ne"
)

# Verbs that say little, so that rewording swaps one for another.
LIGHT_VERBS = _stems(
    "be have use run need set get take allow configure default live sit stay go happen occur keep hold "
    "store host locate pin cap limit listen schedule target do make rely give serve last"
)
CHANGE_VERBS = _stems(
    "move switch migrate change upgrade downgrade bump raise lower increase decrease reduce rename update extend "
    "shorten cut relocate reschedule postpone push replace become revert double grow shrink drop swap transfer "
    "scale resize reassign rewrite"
)
# In the past tense, these still say what holds today.
SETTLING_VERBS = CHANGE_VERBS | _stems("choose decide agree pick set pin standardize standardise adopt settle select")
# Of these, many objects hold at once.
LISTING_VERBS = _stems(
    "support include contain import call depend like love enjoy accept expose export provide offer handle cover know "
    "have add fix check test emit read talk integrate work ignore skip block review own maintain validate "
    "connect subscribe speak visit play want remove install document fail crash break see attend monitor track "
    "translate need allow apply affect appear occur happen belong contribute consume produce manage lead throw pass "
    "learn study try wait look sell post operate"
)
# Of these, one subject holds at a time.
HOLDING_VERBS = _stems("own lead maintain manage head chair approve handle oversee")
HOLDING_WORDS = _stems("responsible charge call on-call oncall duty")
# These name the one place where something is, or the one way in which it is done.
PLACING_VERBS = _stems("be store live host run deploy locate keep hold base sit go save default set name serve")
CHOOSING_VERBS = _stems("use prefer choose pick target adopt select follow contact ask ping")
VERBS = (
    LIGHT_VERBS
    | SETTLING_VERBS
    | LISTING_VERBS
    | HOLDING_VERBS
    | PLACING_VERBS
    | CHOOSING_VERBS
    | _stems(
        "expire start end close open cost retry return time wait rotate cache log point bind write send ship format "
        "commit merge release poll refresh flush process fire meet begin stop finish retain report sync charge "
        "enable disable forbid ban permit lint compile reset renew trigger indent sign encrypt hash build publish "
        "require avoid rebase squash tag restart mean delete create upload load clear put prefix"
    )
)
# Verbs that are seldom nouns, so the search for a sentence's verb can stop at one.
SURE_VERBS = _stems("use need require prefer take expire allow keep contain include depend listen avoid go")

# The number after one of these says which one is meant.
LABEL_NOUNS = _stems(
    "pr mr issue ticket bug job step sprint build run task item note row line case test commit incident phase stage "
    "number no fact entry batch shard partition worker request order chapter section page rule attempt round "
    "iteration epoch migration rfc adr week day question turn message event customer user tenant error code status "
    "story option tier part experiment trial record episode invoice release service server client writer agent"
)
# A thing has one of each of these, so "the X is Y" leaves no room for another Y.
ATTRIBUTE_NOUNS = _stems(
    "branch linter formatter manager level format owner region mode database framework language runner provider "
    "name version port lead policy strategy theme color colour editor shell backend engine driver host default "
    "tool library system queue broker bucket channel directory folder path url domain prefix style timezone zone "
    "license licence algorithm encoding model image contact maintainer bundler compiler registry vendor platform "
    "codename namespace cluster cache store protocol method convention locale currency status priority size "
    "timeout limit deadline target orm server tracker reviewer approver engineer address endpoint schema font "
    "command type class room revision plan tier interval frequency schedule location os checker profile scheme"
)
# A subject means the same with or without one of these.
GENERIC_NOUNS = _stems(
    "service server app project team repo system current value setting number count total version default code "
    "codebase job process package file size length time period maximum tool instance latest"
)
# Cases to which a statement can be narrowed, and in several of which one thing can be true.
SCOPES = _stems(
    "staging production development qa sandbox preview local locally test canary ci uat demo "
    "frontend backend mobile web desktop ios android linux windows macos mac eu internal external "
    "free paid premium enterprise admin guest primary replica weekend weekday legacy minimum read write "
    "chrome firefox safari english german french spanish italian polish dutch portuguese japanese chinese korean"
)

SYNONYMS = _by_first("""
    need/require/mandatory allow/permit postgres/postgresql production/prod database/db repo/repository
    config/configuration maximum/max minimum/min kubernetes/k8s memory/ram app/application docs/documentation
    start/begin keep/retain node/nodejs core/cpu/vcpu retry/attempt development/dev authentication/auth
    run/execute directory/folder/dir environment/env delete/remove store/persist/save
    """)
# Each says "not" of the first of its group.
OPPOSITES = _by_first("""
    enable/disable allow/forbid/ban/disallow/prohibit/deny/block need/optional/unnecessary support/unsupported
    use/unused/avoid safe/unsafe available/unavailable encrypt/unencrypted stable/unstable compatible/incompatible
    include/exclude accept/reject/refuse pass/fail work/break lock/unlock active/inactive valid/invalid
    mutable/immutable possible/impossible secure/insecure reliable/unreliable visible/invisible pin/unpinned
    compress/uncompressed sign/unsigned resolve/unresolved reachable/unreachable limit/unlimited
    """)

"""Finding the reverts in a history. A message or a file's earlier version only suggests one: the lines decide."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from agent_memory.checkout.git import Git
from agent_memory.text.budget import first_words
from agent_memory.text.secrets import redact
from agent_memory.undone.patches import (
    MAX_FILES,
    Lines,
    Loss,
    Patch,
    added,
    lines_in,
    negated,
    net,
    read_patches,
    share,
)

# How far back messages are read, and how far back files are compared with their earlier versions.
COMMITS, _COMPARED_COMMITS = 20_000, 2000
# New commits are compared with this many before them too.
_CONTEXT_COMMITS = 200
_MAX_CANDIDATES, _MAX_TARGETS, _MAX_MERGED = 400, 12, 200
# The share of a commit that a revert must take back: if git's own sentence names it, and otherwise. Below that it was
# reverted in part. These and the next were chosen on real histories: see `python -m benchmarks undone`.
_NAMED_SHARE, _WHOLE_SHARE = 0.6, 0.85
# Without a name, the share of the revert that must be taking commits back: if its subject says so, and otherwise. A
# commit that also writes much mostly does the same thing another way.
_REVERT_SHARE, _SILENT_SHARE = 0.6, 0.8
_REASON_TOKENS = 45
# A turn that made a commit began after its parent, and at most this long before it.
WORK_SECONDS = 3600
_LOOK_BACK_SECONDS = 180 * 24 * 3600
_SAYS_SO = r"revert|undo|back(s|ed|ing)?( [a-z]+)? ?out|roll(s|ed|ing)?( [a-z]+)? ?back"
_HASH = re.compile(r"\b[0-9a-f]{7,64}\b")
_NAMED = re.compile(
    r"This reverts commit ([0-9a-f]{7,64})[.,]?\s*$|This reverts commit ([0-9a-f]{7,64}), reversing", re.M
)
# Git's and GitHub's own words, a quoted message, headings, trailers and whatever has an address.
_NO_REASON = re.compile(
    r"""(?m)^\W*(?:Revert|Reapply)\ ".*
    | This\ reverts\ commit\ [0-9a-f]{7,}(?:,\ reversing\s+changes\ made\ to\ \w+)?\.
    | ^This\ reverts\ commit\ [0-9a-f]{7,}$ | ^Reverts\ \S+\#\d+$ | ^(?:>|\#+\ ).* | ^\w+(?:-\w+)+:\ .*
    | ^[\w ]{1,20}:?\ (?:https?://\S+|\#\d+)$ | ^.*[\w.]@[\w-]+\.\w.*""",
    re.VERBOSE,
)


def find_reverts(git: Git, head: str, known: str, shallow: Collection[str]) -> list[Loss]:
    """Among the commits of `head` that `known` lacks, oldest first."""
    since = [f"^{known}"] if known else []
    listed = git.run("rev-list", "--no-merges", f"-{COMMITS}", head, *since, "--")
    # Git takes the oldest commits of a shallow clone to have added every file.
    if not (new := [commit for commit in listed.decode().split() if commit not in shallow]):
        return []
    saying = ("log", "--no-walk=unsorted", "--stdin", "--format=%H", "-i", "-E", f"--grep={_SAYS_SO}")
    restored = _restored(git, head, min(len(new) + _CONTEXT_COMMITS, _COMPARED_COMMITS))
    suspects = {*git.run(*saying, given=listed).decode().split(), *restored}
    reverts = read_patches(git, [commit for commit in new if commit in suspects][:_MAX_CANDIDATES])
    full = _resolved(git, {name for one in reverts for name in _HASH.findall(one.message)[:_MAX_TARGETS]})
    wanted = {*full.values(), *(target for one in reverts for target in restored.get(one.hash, ()))}
    patches = {one.hash: one for one in read_patches(git, wanted.difference(shallow))}
    losses: list[Loss] = []
    for revert in reversed(reverts):
        named = [patches[full[name]] for name in _HASH.findall(revert.message) if full.get(name) in patches]
        found = list(_losses(git, revert, named))
        if not any(loss.commits for loss in found):
            others = [patches[target] for target in restored.get(revert.hash, ()) if target in patches]
            if says_so := re.search(rf"(?i)\b(?:{_SAYS_SO})", revert.message.partition("\n")[0]):
                others += [one for one in _commits_before(git, revert) if one.hash not in shallow]
            whole = [one for one in others if share(one.lines, negated(revert.lines)) >= _WHOLE_SHARE]
            # With no word of a revert, the files that it leaves alone may hold the point of the commit.
            whole = [one for one in whole if says_so or one.texts.keys() <= revert.texts.keys()]
            taking = share(negated(revert.lines), frozenset().union(*(one.lines for one in whole)))
            if taking >= (_REVERT_SHARE if says_so else _SILENT_SHARE):
                found += _losses(git, revert, whole)
        losses += found
    return losses


def _restored(git: Git, head: str, count: int) -> dict[str, list[str]]:
    """For each commit that puts a file back as it once was, the commits that had changed it since."""
    listed = git.run(
        "log", "--no-merges", "--raw", "--no-abbrev", "--no-renames", "--format=%H", f"-{count}", head, "--"
    )
    changes, commit = [], ""
    for line in listed.decode(errors="replace").split("\n"):
        if line.startswith(":"):
            changes.append((commit, *line.split(None, 5)[2:4], line.partition("\t")[2]))
        elif line:
            commit = line
    versions: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    restored: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for commit, old, new, path in reversed(changes):
        recent = versions[path][-_MAX_TARGETS:]
        # Deleting a file is mostly moving on, so it needs a message that says otherwise.
        if new.strip("0") and new in (blobs := [blob for blob, _ in recent]):
            restored[commit] |= dict.fromkeys(changer for _, changer in recent[blobs.index(new) :])
        versions[path].append((old, commit))
    return {commit: list(targets)[:_MAX_TARGETS] for commit, targets in restored.items()}


def _resolved(git: Git, names: Collection[str]) -> dict[str, str]:
    given = "".join(f"{name}^{{commit}}\n" for name in names).encode()
    answers = git.run("cat-file", "--batch-check=%(objectname)", given=given).decode().splitlines()
    return {name: answer for name, answer in zip(names, answers, strict=True) if answer.isalnum()}


def _commits_before(git: Git, revert: Patch) -> list[Patch]:
    """The last ones that changed its files, for a revert that names none, or one that was rebased since."""
    options = ("--no-merges", f"-{_MAX_TARGETS}", f"--max-age={max(revert.committed_at - _LOOK_BACK_SECONDS, 0)}")
    given = "\n".join((*revert.parents, "--", *revert.texts, "")).encode()
    found = git.run("rev-list", *options, "--stdin", given=given) if revert.parents and revert.texts else b""
    return read_patches(git, found.decode().split())


def _losses(git: Git, revert: Patch, targets: Sequence[Patch]) -> Iterator[Loss]:
    back, named = negated(revert.lines), tuple(map("".join, _NAMED.findall(revert.message)))
    for target in {one.hash: one for one in targets}.values():
        if target.committed_at > revert.committed_at:
            continue
        is_named, lost = target.hash.startswith(named), back
        if is_named and share(target.lines, back) < _NAMED_SHARE:
            lost |= _gone_since(git, target, revert)
        taken = share(target.lines, lost)
        # The same line may have been changed in many files, and one generated file may outweigh the rest.
        is_spread = 2 * len(target.texts.keys() & revert.texts) > len(target.texts)
        is_whole = (taken >= _NAMED_SHARE or not target.lines) if is_named else taken >= _WHOLE_SHARE and is_spread
        if not (is_whole or share(back, target.lines) >= _REVERT_SHARE):
            continue
        commits = [target, *_merged_by(git, target, revert)] if is_whole else []
        by_file = {path: own for path, lines in target.by_file.items() if (own := lines & lost)}
        removed = Patch("", 0, 0, (), "", {path: (new, old) for path, (old, new) in revert.texts.items()})
        yield Loss(
            id=revert.hash,
            reason=_reason(revert),
            commits=tuple(one.commit for one in commits),
            by_file=by_file,
            written=target.written & removed.written,
            base=revert.hash,
            start=min(one.at for one in (target, *commits)) - WORK_SECONDS,
            end=revert.committed_at,
        )


def _gone_since(git: Git, target: Patch, revert: Patch) -> Lines:
    """Its lines in the revert's files that no longer hold after it. Commits in between may have changed them."""
    paths = sorted(target.texts.keys() & revert.texts)[:MAX_FILES]
    own, now = net(target.by_file[path] for path in paths), _lines_at(git, revert, paths)
    # Once what it wrote is gone, it does not matter whether what it replaced is back word for word.
    return own - now if share(added(own), added(own) - now) >= _WHOLE_SHARE else added(own) - now


def _merged_by(git: Git, merge: Patch, revert: Patch) -> list[Patch]:
    """Without those whose lines outlast the revert, as when the branch had them from a cherry-pick."""
    if len(merge.parents) < 2:
        return []
    listed = git.run("rev-list", "--no-merges", f"-{_MAX_MERGED}", merge.hash, f"^{merge.parents[0]}", "--")
    merged = read_patches(git, listed.decode().split())
    now = _lines_at(git, revert, {path for one in merged for path in one.texts})
    return [one for one in merged if share(added(one.lines), now) < _WHOLE_SHARE]


def _lines_at(git: Git, commit: Patch, paths: Collection[str]) -> Lines:
    texts = git.contents([(commit.hash, path) for path in sorted(paths)[:MAX_FILES]]).values()
    return lines_in(b"\n".join(texts).decode(errors="replace"))


def _reason(revert: Patch) -> str:
    subject, _, body = redact(revert.message[:10_000].replace("\r", "")).text.partition("\n")
    said = (" ".join(_NO_REASON.sub("", part).split()) for part in (subject, body))
    reason = first_words(" — ".join(filter(None, said)), _REASON_TOKENS)
    return f"reverted by {revert.hash[:8]}" + (f": “{reason}”" if reason else "")

"""Two people edit files and memories at random, sync and merge. They end with the same memories, and lose no text."""

import itertools
import re
import shutil

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from agent_memory.memory.curate.forget import erase
from agent_memory.store.queries import memories
from tests.support.clones import Clone

WHO, WHICH = st.integers(0, 1), st.integers(0, 3)
TEXT = re.compile(r"Entry \w+ holds\.")


def test_two_clones_end_with_equal_stores_and_no_text_lost(ann, clone_of, tmp_path):
    originals, rounds = (ann, clone_of(ann)), itertools.count()

    class TwoClones(RuleBasedStateMachine):
        @initialize()
        def start(self):
            folder, self.clones = tmp_path / f"round-{next(rounds)}", []
            for number, original in enumerate(originals):
                with original.api.ctx.write() as tx:
                    erase(tx, memories.ids_in(tx, None))
                    tx.connection.exec_driver_sql("DELETE FROM shared_notes")
                self.clones.append(Clone(original.api, shutil.copytree(original.root, folder / str(number))))
            self.names = itertools.count()
            # Each text that a store has had or that a sync could see, and those that nobody has edited or removed.
            self.written, self.standing = set(), set()
            for _ in range(2):
                self.share(0)
            self.merge(1, True)
            self.sync(1)

        def new_text(self, replacing=None):
            self.standing.discard(replacing)
            self.standing.add(text := f"Entry n{next(self.names)}x holds.")
            return text

        def pick(self, items, which):
            return items[which % len(items)] if items else None

        def file(self, who, which):
            found = sorted((TEXT.search(data.decode())[0], path) for path, data in self.clones[who].files().items())
            return self.pick(found, which) or (None, None)

        def hit(self, who, which):
            return self.pick(sorted(self.clones[who].api.hits("", limit=50), key=lambda hit: hit.text), which)

        @rule(who=WHO)
        def share(self, who):
            self.clones[who].add(text := self.new_text())
            self.written.add(text)

        @rule(who=WHO)
        def write_by_hand(self, who):
            self.clones[who].write(f"by-hand-{next(self.names)}.md", self.new_text() + "\n")

        @rule(who=WHO, which=WHICH, delete=st.sampled_from([False, False, True]))
        def change_a_file(self, who, which, delete):
            text, path = self.file(who, which)
            if path and delete:
                self.standing.discard(text)
                self.clones[who].commit()
                path.unlink()
                self.clones[who].commit()
            elif path:
                path.write_text(path.read_text().replace(text, self.new_text(text)))

        @rule(who=WHO, which=WHICH, forget=st.sampled_from([False, False, True]))
        def change_a_memory(self, who, which, forget):
            if (hit := self.hit(who, which)) and forget:
                self.standing.discard(hit.text)
                self.clones[who].api.forget_memory(hit.id)
            elif hit:
                self.clones[who].api.update_memory(hit.id, text=(text := self.new_text(hit.text)))
                self.written.add(text)

        @rule(who=WHO)
        def sync(self, who):
            clone = self.clones[who]
            self.written.update(TEXT.findall(str(clone.files())))
            before, reply = set(clone.texts()), clone.sync()
            assert not {change.action for change in reply.changes} & {"skip", "leave"}
            if any(change.action == "conflict" for change in reply.changes):
                self.standing -= before - set(clone.texts())
            files = clone.files()
            assert set(clone.texts()) == set(TEXT.findall(str(files)))
            assert (clone.actions(), clone.files()) == ([], files)

        @rule(who=WHO, theirs=st.booleans())
        def merge(self, who, theirs):
            clone, other = self.clones[who], self.clones[1 - who]
            for one in self.clones:
                one.commit()
            if clone.pull(other):
                return
            unmerged = clone.git("diff", "--name-only", "--diff-filter=U", "-z").stdout.split("\0")[:-1]
            assert unmerged
            for name in unmerged:
                self.standing -= set(TEXT.findall((clone.root / name).read_text()))
                clone.git("checkout", "--theirs" if theirs else "--ours", name, check=False)
            clone.commit()

        def teardown(self):
            for who in (0, 1):
                self.sync(who)
            for who in (0, 1):
                self.merge(who, True)
                self.sync(who)
            first, second = (set(clone.texts()) for clone in self.clones)
            assert first == second >= self.standing
            kept = set()
            for clone in self.clones:
                with clone.api.ctx.read() as tx:
                    ids = memories.ids_in(tx, "shop")
                kept.update(TEXT.findall(str(clone.api.get_memories(ids, history=True))))
            assert kept >= self.written

    run_state_machine_as_test(TwoClones, settings=settings(max_examples=6, stateful_step_count=20))

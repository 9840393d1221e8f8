package storage

import (
	"errors"
	"fmt"
	iofs "io/fs"

	"github.com/sluicemq/sluice/record"
)

// Damage is the earliest place where a log is known not to hold what was written to it.
type Damage struct {
	From  record.Offset // where the good batches before it end
	Cause error
}

type damage struct {
	Damage
	latest   record.Offset // like From, for the last damaged place that is known
	unsynced bool          // a sync failed
	saved    bool
}

func (d damage) encode() []byte {
	e := newEncoder(damageMagic)
	put(e, d.From)
	put(e, d.latest)
	e.flag(d.unsynced)
	e.bytes([]byte(d.Cause.Error()))
	return e.seal()
}

func decodeDamage(data []byte) (*damage, error) {
	d, found := newDecoder(damageMagic, data), &damage{saved: true}
	get(d, &found.From)
	get(d, &found.latest)
	found.unsynced = d.flag()
	found.Cause = errors.New(string(d.bytes()))
	return found, d.finish()
}

// Damage returns the damage that Open, a read, a scrub or a failed sync has found. It lasts across restarts,
// until the log is cut back to before it; but see [Log.Sync].
func (l *Log) Damage() (Damage, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.damage == nil {
		return Damage{}, false
	}
	return l.damage.Damage, true
}

// failedSync returns the error of a log in which a sync has failed. The caller holds mu.
func (l *Log) failedSync() error {
	if l.damage == nil || !l.damage.unsynced {
		return nil
	}
	return damageError(l, l.damage.Damage)
}

// addDamage reports whether it was news. A damage is never changed in place. The caller holds mu.
func (l *Log) addDamage(found Damage, unsynced bool) bool {
	d := damage{Damage: found, latest: found.From, unsynced: unsynced}
	if old := l.damage; old != nil {
		d.latest, d.unsynced = max(d.latest, old.latest), unsynced || old.unsynced
		if old.From <= found.From {
			d.Damage = old.Damage
		}
		if d.From == old.From && d.latest == old.latest && d.unsynced == old.unsynced {
			return false
		}
	}
	l.damage = &d
	return true
}

// report makes a flaw the log's damage, unless it may come from a change that overlapped the reading.
func (r *reading) report(f *flaw) {
	l, found := r.log, Damage{From: f.from, Cause: f}
	if locked(l, func() bool { return l.generation == r.generation && l.addDamage(found, false) }) {
		l.disk.Lock()
		defer l.disk.Unlock()
		l.announce(found)
	}
}

// failSync is for a caller that holds disk.
func (l *Log) failSync(cause error) error {
	found := Damage{From: l.Synced(), Cause: fmt.Errorf("a sync failed, so the disk may have lost writes: %w", cause)}
	l.update(func() { l.addDamage(found, true) })
	l.announce(found)
	return damageError(l, found)
}

func (l *Log) announce(found Damage) {
	l.logger().Error("The log is damaged", "from", found.From, "cause", found.Cause)
	if err := l.saveDamage(); err != nil {
		l.logger().Warn("The damage cannot be noted on disk yet", "error", err)
	}
}

// saveDamage is for a caller that holds disk.
func (l *Log) saveDamage() error {
	l.mu.Lock()
	d := l.damage
	skip := d == nil || d.saved || l.removed
	l.mu.Unlock()
	if skip {
		return nil
	}
	if err := l.save(damageFile, d.encode()); err != nil {
		return err
	}
	if err := l.store.fs.SyncDir(l.folder()); err != nil {
		return err
	}
	l.update(func() { d.saved = true })
	return nil
}

// Repair cuts the log back to before its damage, so that the rest can be fetched from another replica. The
// files from the damage on are kept whole under other names, and the log goes on in a new file.
func (l *Log) Repair() error {
	return l.change("repair", func() error {
		for {
			d, damaged := l.Damage()
			if !damaged {
				return l.tidy()
			}
			// Working out the producers' state can turn up earlier damage.
			err := l.cut(d.From)
			if again, damaged := l.Damage(); err == nil || !damaged || again.From >= d.From {
				return err
			}
		}
	})
}

// DropDamaged deletes the files that Repair has kept. It does no I/O if there are none.
func (l *Log) DropDamaged() error {
	if !locked(l, func() bool { return l.hasAside }) {
		return nil
	}
	return l.maintain("delete the damaged files of", func() error {
		entries, err := l.store.fs.List(l.folder())
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if isAside(entry.Name, damagedSuffix) {
				if err := l.remove(entry.Name); err != nil {
					return err
				}
			}
		}
		l.update(func() { l.hasAside = false })
		return l.store.fs.SyncDir(l.folder())
	})
}

// remove removes one of the log's files, if it is there.
func (l *Log) remove(name string) error {
	if err := l.store.fs.Remove(l.path(name)); !errors.Is(err, iofs.ErrNotExist) {
		return err
	}
	return nil
}

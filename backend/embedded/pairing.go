package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"github.com/lethe/lethe/backend"
)

// Each directory names its store in a one-line file: "lethe FORMAT ROLE ID".
const (
	identityFile    = "STORE"
	newIdentityFile = "STORE.new" // the key directory's, until the data has its own
	formatVersion   = 1
	idLength        = 26
)

type role string

const (
	roleData role = "data"
	roleKeys role = "keys"
)

// stage is how far the creation of a store has come. A crash leaves it at one
// of these, and the next Open goes on from there.
type stage int

const (
	stageEmpty     stage = iota
	stageKeysNamed       // the databases may be half made
	stageDataNamed       // both databases exist
	stagePaired          // only now may the store hold anything
)

// pairing ties a data directory to a key directory by a random id.
type pairing struct {
	directories
	id    string
	stage stage
}

// inspect finds the stage of the store. It writes nothing.
func (d directories) inspect() (pairing, error) {
	// Read in the reverse of the order of writing, which gives a coherent
	// picture even while another process is creating the store.
	keysUsed, keysErr := exists(d.fs, d.fs.PathJoin(d.keys, databaseDir))
	dataUsed, dataErr := exists(d.fs, d.fs.PathJoin(d.data, databaseDir))
	if err := errors.Join(keysErr, dataErr); err != nil {
		return pairing{}, unavailable(err)
	}
	dataID, dataErr := d.readID(d.data, identityFile, roleData)
	newID, newErr := d.readID(d.keys, newIdentityFile, roleKeys)
	keysID, keysErr := d.readID(d.keys, identityFile, roleKeys)
	if keysID != "" && dataID == "" {
		dataID, dataErr = d.readID(d.data, identityFile, roleData)
	}
	if err := errors.Join(dataErr, newErr, keysErr); err != nil {
		return pairing{}, err
	}

	var problem string
	switch {
	case keysID != "" && keysID == dataID:
		return pairing{d, keysID, stagePaired}, nil
	case keysID != "" && dataID != "":
		problem = "the key directory belongs to another store"
	case keysID != "":
		problem = "the key directory is in service, but the data directory holds no store"
	case newID != "" && newID == dataID:
		return pairing{d, newID, stageDataNamed}, nil
	case dataID != "":
		problem = "the data directory holds a store, but its keys are not in the key directory"
	case newID != "":
		return pairing{d, newID, stageKeysNamed}, nil
	case keysUsed || dataUsed:
		problem = "a directory holds a database but no " + identityFile + " file"
	default:
		return pairing{d, rand.Text()[:idLength], stageEmpty}, nil
	}
	return pairing{}, fmt.Errorf("%w: %s", backend.ErrWrongKeys, problem)
}

// readID returns "" if there is no such file.
func (d directories) readID(dir, name string, want role) (string, error) {
	name = d.fs.PathJoin(dir, name)
	content, err := readFile(d.fs, name)
	if errors.Is(err, os.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", unavailable(err)
	}
	var (
		format int
		found  role
		id     string
	)
	_, err = fmt.Sscanf(string(content), "lethe %d %s %s\n", &format, &found, &id)
	switch {
	case format > formatVersion:
		return "", fmt.Errorf("%w: %s has format %d", backend.ErrNewerFormat, name, format)
	case err != nil || format != formatVersion || len(id) != idLength:
		return "", corrupt(name)
	case found != want:
		return "", fmt.Errorf("%w: %s is not a %s directory", backend.ErrWrongKeys, dir, want)
	}
	return id, nil
}

func (p pairing) writeID(name string, as role) error {
	if err := writeScratch(p.fs, name, fmt.Appendf(nil, "lethe %d %s %s\n", formatVersion, as, p.id)); err != nil {
		return err
	}
	return p.fs.Rename(name+scratchSuffix, name)
}

// begin comes before the databases are opened. Like complete, it syncs even
// what it only found, which a process may have left unsynced when it died.
func (p pairing) begin() error {
	if p.stage == stageEmpty {
		if err := p.writeID(p.fs.PathJoin(p.keys, newIdentityFile), roleKeys); err != nil {
			return unavailable(err)
		}
	}
	return unavailable(syncDirectory(p.fs, p.keys))
}

// complete comes after the databases are opened.
func (p pairing) complete() error {
	if p.stage == stagePaired {
		return nil
	}
	if p.stage < stageDataNamed {
		if err := p.writeID(p.fs.PathJoin(p.data, identityFile), roleData); err != nil {
			return unavailable(err)
		}
	}
	if err := syncDirectory(p.fs, p.data); err != nil {
		return unavailable(err)
	}
	return unavailable(rename(p.fs, p.fs.PathJoin(p.keys, newIdentityFile), p.fs.PathJoin(p.keys, identityFile)))
}

package audit

import "context"

// CaseLookup reports whether there is still a record of the case that an entry's
// Ref names.
type CaseLookup func(ctx context.Context, tenant, ref string) (bool, error)

// KeepCases makes Prune spare a case's entries for as long as its record exists,
// so that their retention counts from when the case closed. It must be called
// before any Prune.
func (k *Keeper) KeepCases(lookup CaseLookup) { k.cases = append(k.cases, lookup) }

func (k *Keeper) inKeptCase(ctx context.Context, f leaf) (bool, error) {
	if f.Action.class() != caseClass || f.Ref == "" {
		return false, nil
	}
	for _, lookup := range k.cases {
		if kept, err := lookup(ctx, f.Tenant, f.Ref); err != nil || kept {
			return kept, err
		}
	}
	return false, nil
}

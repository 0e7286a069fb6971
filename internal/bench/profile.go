package main

import (
	"bytes"
	"errors"
	"os"
	"runtime/pprof"

	"github.com/google/pprof/profile"
)

// profiled runs work under the CPU profiler, if a profile was asked for. Labels
// could not tell the sides apart, since they miss the garbage collector.
func (s *suite) profiled(work func() error) error {
	if s.cpuProfile == "" {
		return work()
	}
	var part bytes.Buffer
	if err := pprof.StartCPUProfile(&part); err != nil {
		return err
	}
	err := work()
	pprof.StopCPUProfile()
	return errors.Join(err, s.addProfile(part.Bytes()))
}

func (s *suite) addProfile(data []byte) error {
	part, err := profile.ParseData(data)
	if err == nil {
		s.profiles = append(s.profiles, part)
	}
	return err
}

func (s *suite) writeProfile() error {
	if len(s.profiles) == 0 {
		return nil
	}
	merged, err := profile.Merge(s.profiles)
	if err != nil {
		return err
	}
	file, err := os.Create(s.cpuProfile)
	if err != nil {
		return err
	}
	return errors.Join(merged.Write(file), file.Close())
}

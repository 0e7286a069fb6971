// Package faults tests stores of several nodes on real servers that fail.
package faults

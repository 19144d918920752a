// Package faults tests the real batchd binary under crashes, outages and operators' mistakes. It has
// tests only; docs/guarantees.md says how to run their long forms.
package faults

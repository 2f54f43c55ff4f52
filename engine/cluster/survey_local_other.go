//go:build !linux

package cluster

func localSyncSetting(string, serverFacts) syncSetting { return syncUnknown }

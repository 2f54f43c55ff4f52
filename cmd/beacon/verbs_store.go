package main

// storeVerbs work on a data directory.
type storeVerbs struct {
	Rebuild rebuildVerb `cmd:"" help:"Replay the log of a stopped store into a fresh index."`
}

// storeFlags are those of every verb that works on a data directory.
type storeFlags struct {
	Data string `default:"./data" env:"BEACON_DATA" placeholder:"DIR" help:"Data directory (default: ${default})."`
	JSON bool   `name:"json" help:"Print JSON."`
}

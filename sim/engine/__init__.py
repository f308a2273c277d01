"""The discrete-event engine, which drives the runtime's router in virtual time."""

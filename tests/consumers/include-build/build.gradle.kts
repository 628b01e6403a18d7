// As the README has it. An included build stands in for any version.
dependencies { implementation("dev.tensormap:tensormap-hub:0.2.0") }

includeBuild("../tensormap")

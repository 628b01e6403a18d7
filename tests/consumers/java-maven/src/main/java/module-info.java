module example {
    requires dev.tensormap;
}

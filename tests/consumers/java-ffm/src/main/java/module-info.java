module example {
    requires dev.tensormap;
    requires dev.tensormap.ffm;
}

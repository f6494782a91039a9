mod deciding;
mod rendering;
